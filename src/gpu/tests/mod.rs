//! Holds every shader against its twin, and against the compilers of other platforms.

pub(crate) mod mishaps;
mod tensors;

use std::time::Duration;

use naga::back::{hlsl, msl, spv};
use proptest::prelude::*;

use super::adapter::Gpu;
use super::executor::DeviceExecutor;
use super::kernel::{Cells, Codec, Kernel, Walk};
use super::launcher::Launcher;
use super::session::Session;
use crate::engine::executor::{Buffer, Executor, Pair, Projection, Replica, Shadow, Sides, Stack, Term};
use crate::engine::host_executor::HostExecutor;
use crate::engine::meter::Meter;
use crate::engine::slopes::{SelfTests, self_test};
use crate::engine::ticket;
use crate::error::{ErrorKind, Result};
use crate::host::batch::{Comparison, Probe, Sums};
use crate::host::digest::Motion;
use crate::host::dtype::Dtype;
use crate::host::hash::unit;
use crate::host::lanes::{Digit, Lanes, Slicing};
use crate::host::tests::seeded;
use crate::host::values::Values;
use crate::host::weights::{Weight, Weights};
use crate::shader::source::validate;
use crate::spec::settings::Accumulator;

fn session() -> Session {
    Session::new(Gpu::open(None).unwrap(), Meter::default(), Duration::from_secs(120))
}

/// Metal has no f64, so a module that uses it is not translated to MSL.
pub(crate) fn assert_translates(module: &naga::Module) {
    let info = validate(module).unwrap();
    spv::write_vec(module, &info, &spv::Options::default(), None).unwrap();
    let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_2, ..Default::default() };
    hlsl::Writer::new(&mut String::new(), &options, &hlsl::PipelineOptions::default())
        .write(module, &info, None)
        .unwrap();
    if module.types.iter().all(|(_, ty)| ty.inner.scalar() != Some(naga::Scalar::F64)) {
        let options = msl::Options { lang_version: (2, 4), ..Default::default() };
        let (_, translated) = msl::write_string(module, &info, &options, &msl::PipelineOptions::default()).unwrap();
        assert!(translated.entry_point_names.iter().all(|name| name.is_ok()));
    }
}

#[test]
fn every_shader_translates_to_msl_hlsl_and_spirv() {
    let mut kernels = vec![Kernel::Screen];
    for cells in [Cells::Quads, Cells::Words(Codec::Word), Cells::Words(Codec::F16), Cells::Words(Codec::Bf16)] {
        kernels.extend(
            [Kernel::Compare, Kernel::Summary, Kernel::Contrast, Kernel::Cotangent, Kernel::Fill]
                .map(|kernel| kernel(cells)),
        );
    }
    #[cfg(feature = "burn")]
    kernels.push(Kernel::Gather);
    for (codec, flat) in
        [Codec::Word, Codec::F16, Codec::Bf16].into_iter().flat_map(|codec| [(codec, true), (codec, false)])
    {
        kernels.extend([
            Kernel::Tile(codec),
            Kernel::Noise(codec),
            Kernel::Blend(codec),
            Kernel::Pick(codec),
            Kernel::Put { codec, flat },
            Kernel::Histogram { codec, flat },
            Kernel::Perturb { codec, flat },
            Kernel::Seed { codec, flat },
        ]);
        for accumulator in [Accumulator::F64, Accumulator::Compensated] {
            kernels.push(Kernel::Project { flat, accumulator });
            kernels.push(Kernel::Predict { codec, gradient: codec, flat, motion: Motion::Realized, accumulator });
            kernels.push(Kernel::Reduce { codec, walk: if flat { Walk::Flat } else { Walk::Digits }, accumulator });
        }
    }
    for accumulator in [Accumulator::F64, Accumulator::Compensated] {
        kernels.push(Kernel::Reduce { codec: Codec::Word, walk: Walk::Vectors, accumulator });
        kernels.push(Kernel::Fold(accumulator));
    }
    let others = [super::receipt::STAMP.into(), super::quirks::LONG_LOOP.into()];
    let builtins = crate::host::builtins::BUILTINS.iter().map(super::quirks::builtin_source);
    for source in kernels.iter().map(|kernel| kernel.source()).chain(others).chain(builtins) {
        assert_translates(&naga::front::wgsl::parse_str(&source).unwrap());
    }
}

struct Stages {
    stacks: Vec<Values>,
    restored: bool,
    noise: Vec<f32>,
    sums: Vec<Sums>,
    comparison: Comparison,
}

/// Takes the identity on a tensor of `rows` rows through every stage, with its columns or its rows as lanes.
fn stages<E: Executor>(executor: &E, x: &Values, rows: usize, by_row: bool, draw: u32, least_magnitude: f32) -> Stages {
    let (dtype, len, cols) = (x.dtype(), x.len(), x.len() / rows);
    let lane = if by_row { Digit { count: rows, stride: cols } } else { Digit { count: cols, stride: 1 } };
    let lanes = Lanes::cut(len, &[len], &[Slicing { input: lane, outputs: vec![lane] }]).unwrap();
    let lane_size = lanes.input.lane_size;
    let probe = |replica, positions, step| Probe { replica, draw, least_magnitude, ..Probe::new(positions, step) };
    let probes = [probe(0, 0..lane_size, 0.125), probe(0, lane_size..len, 0.5), probe(2, len - 1..len, 3.0)];

    let base = executor.upload(x.bytes());
    let [plus, minus] = [(); 2].map(|()| executor.allocate_stack(dtype, len, len, 3));
    [&plus, &minus].iter().for_each(|stack| executor.tile(&base, stack, 0..3));
    let read =
        || [&plus, &minus].map(|stack| executor.download(&stack.buffer, dtype.padded_size(3 * len)).wait().unwrap());
    let (before, batch, sides) =
        (read(), executor.probe_set(&lanes, &probes), Sides { base: &base, plus: &plus, minus: &minus });
    executor.perturb(&batch, &sides, false);
    let stacks = read().into_iter().map(|bytes| Values::from_bytes(dtype, 3 * len, bytes)).collect();

    let noise = executor.upload(&vec![0; 4 * len]);
    let near = Replica { sides: Sides { minus: &plus, ..sides }, number: 0 };
    let far = Replica { sides: Sides { minus: &plus, ..sides }, number: 2 };
    executor.raise_noise([near, far], &noise, draw.is_multiple_of(3));
    let weights = Weights::new(5, 4, vec![Weight::Given { name: "own".into(), outputs: vec![x.clone()] }]);
    let reduce = |quad| {
        let table = weights.table(quad, 0, len).map(|table| executor.upload(bytemuck::cast_slice(&table)));
        executor.reduce(
            &batch,
            &[Term { sides: Sides { ..sides }, noise: &noise, recipe: weights.recipe(quad, 0), table: table.as_ref() }],
        )
    };
    let pool =
        Stack { buffer: executor.upload(&vec![0; 12 * (len + 5)]), dtype: Dtype::F32, len: len + 5, stride: len + 5 };
    let (shadow, input) = (|| Shadow { pool: &pool, start: 3 }, Stack::single(base.clone(), dtype, len));
    executor.seed(&batch, &input, &shadow());
    let project = |quad| {
        let table = weights.table(quad, 0, len).map(|table| executor.upload(bytemuck::cast_slice(&table)));
        executor
            .project(&batch, &[Projection { shadow: shadow(), recipe: weights.recipe(quad, 0), table: table.as_ref() }])
    };
    let sums = ticket::all([reduce(0), reduce(1), project(0), project(1)].map(|records| executor.sums(&records)))
        .wait()
        .unwrap()
        .concat();
    executor.fill(&Stack::single(pool.buffer.clone(), Dtype::F32, 3 * pool.stride), 0);
    let shadows = executor.download(&pool.buffer, 12 * pool.stride).wait().unwrap();
    let is_cleared = Values::from_bytes(Dtype::F32, 3 * pool.stride, shadows).iter().all(|tangent| tangent == 0.0);
    let mut spoiled = Values::poisoned(dtype, len);
    (0..len)
        .filter(|index| index % 5 != 3)
        .for_each(|index| spoiled.set(index, if index == 6 { f64::INFINITY } else { x.get(index) }));
    let comparison = executor
        .compare(&Pair {
            subject: Stack::single(executor.upload(spoiled.bytes()), dtype, len),
            reference: plus.buffer.clone(),
        })
        .wait()
        .unwrap();
    executor.perturb(&batch, &sides, true);
    let noise = bytemuck::pod_collect_to_vec(&executor.download(&noise, 4 * len).wait().unwrap());
    Stages { stacks, restored: is_cleared && read() == before, noise, sums, comparison }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn shaders_match_their_twins(
        dtype in prop::sample::select(&[Dtype::F32, Dtype::F16, Dtype::Bf16][..]),
        accumulator in prop::sample::select(&[Accumulator::F64, Accumulator::Compensated][..]),
        (rows, cols, by_row) in (2..90_usize, 2..120_usize, any::<bool>()),
        draw in 0..6_u32,
        least_magnitude in prop::sample::select(&[0.0, 1.0 / 65_536.0_f32][..]),
    ) {
        let launcher = session();
        let accumulator = if launcher.gpu.has_f64() { accumulator } else { Accumulator::Compensated };
        // Down to f16's subnormals.
        let x = Values::from_fn(dtype, rows * cols, |index| (unit(1, index) - 0.5) * 10f64.powf(8.0 * unit(2, index) - 6.0));
        let device = stages(&DeviceExecutor::new(launcher, accumulator), &x, rows, by_row, draw, least_magnitude);
        let host = stages(&HostExecutor::default(), &x, rows, by_row, draw, least_magnitude);

        prop_assert!(device.stacks == host.stacks && device.restored && host.restored);
        let close = |a: f64, b: f64, scale: f64| (a - b).abs() <= 1e-4 * scale.max(a.abs());
        prop_assert!(device.noise.iter().zip(&host.noise).zip(x.iter()).all(|((&a, &b), x)| close(a.into(), b.into(), x.abs() / 100.0)));
        for (a, b) in device.sums.iter().zip(&host.sums) {
            prop_assert_eq!((a.moved, a.broken), (b.moved, b.broken));
            prop_assert!(close(a.noise_rss, b.noise_rss, 1.0) && close(a.noise_sum, b.noise_sum, 1.0), "{a:?} {b:?}");
            prop_assert!((0..4).all(|at| close(a.odd[at], b.odd[at], 100.0) && close(a.even[at], b.even[at], 100.0)), "{a:?} {b:?}");
        }
        prop_assert!(close(device.comparison.largest_change, host.comparison.largest_change, 0.0));
        prop_assert_eq!(Comparison { largest_change: 0.0, ..device.comparison }, Comparison { largest_change: 0.0, ..host.comparison });
    }
}

/// Runs our kernels from edited source, as a driver that miscompiles them would.
struct Miscompiling(Session, &'static str, &'static str);

impl Launcher for Miscompiling {
    fn meter(&self) -> &Meter {
        self.0.meter()
    }

    fn largest_buffer(&self) -> usize {
        self.0.largest_buffer()
    }

    fn upload(&self, bytes: &[u8]) -> Buffer {
        self.0.upload(bytes)
    }

    fn allocate(&self, size: usize) -> Buffer {
        self.0.allocate(size)
    }

    fn allocate_zeroed(&self, size: usize) -> Buffer {
        self.0.allocate_zeroed(size)
    }

    fn write(&self, buffer: &Buffer, offset: usize, bytes: &[u8]) {
        self.0.write(buffer, offset, bytes);
    }

    fn download(&self, buffers: &[(&Buffer, usize)]) -> Result<Vec<Vec<u8>>> {
        self.0.download(buffers)
    }

    fn flush(&self) -> Result<()> {
        self.0.flush()
    }

    fn launch(&self, kernel: Kernel, params: &[u8], buffers: &[&Buffer], workgroups: [u32; 3]) {
        let params = self.upload(params);
        let bindings = [&params].into_iter().chain(buffers.iter().copied()).map(|buffer| buffer.binding()).collect();
        let source = || kernel.source().replace(self.1, self.2);
        self.0.launch_source(format!("{kernel:?} with {}", self.2), source, bindings, workgroups);
    }
}

#[test]
fn the_self_test_refuses_a_device_that_miscompiles() {
    let failure = |right, wrong| {
        let executor = |accumulator| DeviceExecutor::new(Miscompiling(session(), right, wrong), accumulator);
        let error = SelfTests::default().admit(Accumulator::Auto, false, executor).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Control);
        error.to_string()
    };
    assert!(failure("sum.low + lost", "sum.low").contains("an ill-conditioned sum came out as"));
    assert!(
        failure("probe.step_size * gain", "0.5 * probe.step_size * gain")
            .contains("the right gradient of the identity came out fault")
    );
    self_test(&HostExecutor::default()).unwrap();
    let summing = DeviceExecutor::new(
        Miscompiling(session(), "let terms = moved", "let terms = 0.5 * moved"),
        Accumulator::Compensated,
    );
    let error = SelfTests::default().admit_large(Accumulator::Compensated, &summing.keeping_on_host(0)).unwrap_err();
    assert!(error.to_string().contains("a group's claims of a large tensor"), "{error}");
}

#[test]
fn a_lost_device_and_exhausted_memory_are_errors() {
    let adapter = &super::adapter::adapters()[super::adapter::choose(None).unwrap()];
    let own_session = || Session::new(Gpu::request(adapter).unwrap().into(), Meter::default(), Duration::from_secs(60));
    let session = own_session();
    let buffer = session.upload(&[0; 4]);
    session.gpu.device.destroy();
    session.gpu.device.poll(wgpu::PollType::Poll).ok();
    assert!(session.download(&[(&buffer, 4)]).unwrap_err().to_string().contains("was lost"));

    let session = own_session();
    let impossible = session.allocate(1 << 50);
    assert_eq!(session.download(&[(&impossible, 4)]).unwrap_err().kind(), ErrorKind::Device);
}
