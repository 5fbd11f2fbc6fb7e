//! A flat tensor on the host, kept in its own element type.

use half::{bf16, f16};

use super::dtype::Dtype;

/// Fills memory that a kernel must write. It is a NaN in every float type, packed or not.
pub(crate) const POISON: u32 = 0x7ffd_7ffd;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Values {
    dtype: Dtype,
    len: usize,
    /// Little-endian, padded with zeros to whole words.
    bytes: Vec<u8>,
}

impl Values {
    pub fn zeros(dtype: Dtype, len: usize) -> Self {
        Self { dtype, len, bytes: vec![0; dtype.padded_size(len)] }
    }

    pub fn poisoned(dtype: Dtype, len: usize) -> Self {
        Self::filled(dtype, len, POISON)
    }

    /// The two halves of `word` must be alike.
    pub fn filled(dtype: Dtype, len: usize, word: u32) -> Self {
        Self::from_bytes(dtype, len, word.to_le_bytes().repeat(dtype.padded_size(len) / 4))
    }

    pub fn from_fn(dtype: Dtype, len: usize, mut value: impl FnMut(usize) -> f64) -> Self {
        let mut values = Self::zeros(dtype, len);
        (0..len).for_each(|index| values.set(index, value(index)));
        values
    }

    /// Takes the first `len` elements of `bytes`.
    pub fn from_bytes(dtype: Dtype, len: usize, mut bytes: Vec<u8>) -> Self {
        bytes.truncate(len * dtype.size());
        bytes.resize(dtype.padded_size(len), 0);
        Self { dtype, len, bytes }
    }

    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub fn get(&self, index: usize) -> f64 {
        load(self.dtype, &self.bytes, index)
    }

    #[inline]
    pub fn set(&mut self, index: usize, value: f64) {
        store(self.dtype, &mut self.bytes, index, value);
    }

    pub fn iter(&self) -> impl Iterator<Item = f64> + Clone + '_ {
        (0..self.len).map(|index| self.get(index))
    }
}

#[inline]
fn element<const N: usize>(bytes: &[u8], index: usize) -> [u8; N] {
    bytes.as_chunks::<N>().0[index]
}

/// The twin of `decode` in `shaders/shared/codec.wgsl`.
#[inline]
pub(crate) fn load(dtype: Dtype, bytes: &[u8], index: usize) -> f64 {
    match dtype {
        Dtype::F32 => f32::from_le_bytes(element(bytes, index)).into(),
        Dtype::F16 => f16::from_le_bytes(element(bytes, index)).into(),
        Dtype::Bf16 => bf16::from_le_bytes(element(bytes, index)).into(),
        Dtype::F64 => f64::from_le_bytes(element(bytes, index)),
        Dtype::U32 => u32::from_le_bytes(element(bytes, index)).into(),
        Dtype::I32 => i32::from_le_bytes(element(bytes, index)).into(),
    }
}

/// The twin of `encode` in `shaders/shared/codec.wgsl`.
#[inline]
pub(crate) fn store(dtype: Dtype, bytes: &mut [u8], index: usize, value: f64) {
    fn put<const N: usize>(bytes: &mut [u8], index: usize, element: [u8; N]) {
        bytes.as_chunks_mut::<N>().0[index] = element;
    }
    match dtype {
        Dtype::F32 => put(bytes, index, (value as f32).to_le_bytes()),
        Dtype::F16 => put(bytes, index, f16::from_f32(value as f32).to_le_bytes()),
        Dtype::Bf16 => put(bytes, index, bf16::from_f32(value as f32).to_le_bytes()),
        Dtype::F64 => put(bytes, index, value.to_le_bytes()),
        Dtype::U32 => put(bytes, index, (value as u32).to_le_bytes()),
        Dtype::I32 => put(bytes, index, (value as i32).to_le_bytes()),
    }
}
