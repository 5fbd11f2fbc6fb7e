//! Gives each texture of a pass the size of the buffer that it is bound to.

use std::collections::HashMap;

use naga::valid::ModuleInfo;
use naga::{AddressSpace, GlobalVariable, Module};

use crate::adapters::wgsl::layout::{BufferLayout, Layout};
use crate::error::place::suggestion;
use crate::error::{Error, Result};
use crate::host::dtype::Dtype;
use crate::shader::source::Parsed;
use crate::shader::textures::{Texels, Texture, as_buffers, obstacle};
use crate::spec::wgsl::Pass;

/// A module whose textures have become buffers.
pub(in crate::adapters::wgsl) struct Lowered {
    pub module: Module,

    /// Tells it from the same shader at other sizes.
    pub sizes: String,
    pub notes: Vec<String>,
}

/// `None` if the entry point uses no texture.
pub(in crate::adapters::wgsl) fn lower_textures(
    layout: &Layout,
    pass: &Pass,
    source: &Parsed,
    (module, info): (&Module, &ModuleInfo),
) -> Result<Option<Lowered>> {
    let handles: Vec<_> =
        module.global_variables.iter().filter(|(_, global)| global.space == AddressSpace::Handle).collect();
    if handles.is_empty() {
        return Ok(None);
    }
    let (entry, at) = (&pass.entry, |span| source.place(span).unwrap_or_else(|| pass.place.clone()));
    if let Some((what, span)) = obstacle(module, info) {
        return Err(at(span).error(format!("gradprobe cannot check `{entry}`, which {what}")));
    }
    let (mut textures, mut sizes, mut notes) = (HashMap::new(), String::new(), Vec::new());
    for (handle, global) in handles {
        let name = global.name.as_deref().unwrap_or_default();
        let Some(texture) = Texture::of(&module.types[global.ty].inner) else {
            return Err(at(module.global_variables.get_span(handle)).error(format!(
                "`{entry}` uses `{name}`, but only buffers and plain or storage textures can be bound. Declare it as one of those"
            )));
        };
        let texels = texels(layout, pass, global, texture)?;
        notes.extend(texture.format.and_then(|format| format.lowest).map(|lowest| {
            format!("the texture `{name}` is kept in f32: a store clamps to [{lowest}, 1], but does not round as its format does")
        }));
        sizes += &format!("{texels:?}");
        textures.insert(handle, texels);
    }
    let failed = |why: &dyn std::fmt::Display| {
        pass.place.locate(Error::shader(format!(
            "the textures of `{entry}` cannot become buffers: {why}. Declare them as storage buffers"
        )))
    };
    let module = as_buffers(module, info, &textures).map_err(|why| failed(&why))?;

    Ok(Some(Lowered { module, sizes, notes }))
}

fn texels(layout: &Layout, pass: &Pass, global: &GlobalVariable, texture: Texture) -> Result<Texels> {
    let (name, axes) = (global.name.clone().unwrap_or_default(), texture.axes);
    let slot = global.binding.as_ref().map(|at| format!("{}:{}", at.group, at.binding)).unwrap_or_default();
    if pass.unused.contains(&name) || pass.unused.contains(&slot) {
        return Ok(Texels { texture, extent: vec![1; axes], channels: 1, is_half: false });
    }
    let wanted = pass.bind.get(&name).or(pass.bind.get(&slot)).unwrap_or(&name);
    let Some(buffer) = layout.find(wanted).map(|at| &layout.buffers[at]) else {
        let known =
            suggestion(wanted, layout.buffers.iter().filter(|buffer| buffer.can_be_bound()).map(|buffer| buffer.name));
        return Err(pass.place.error(format!(
            "`{}` uses the texture `{name}`, but there is no buffer `{wanted}`. {known} Declare it, `bind` it to another, or list it in `unused`",
            pass.entry
        )));
    };
    let (extent, channels) = match buffer.shape.split_at_checked(axes) {
        Some((extent, [])) => (extent, 1),
        Some((extent, &[channels])) => (extent, channels),
        _ => (&[][..], 0),
    };
    if !texture.format.map_or(1..=4, |format| format.channels..=format.channels).contains(&channels) {
        let sides = ["depth", "height", "width"][3 - axes..].join(", ");
        let form = match texture.format.map(|format| format.channels) {
            Some(1) => format!("[{sides}]"),
            Some(channels) => format!("[{sides}, {channels}]"),
            None => format!("[{sides}], with up to 4 channels last"),
        };
        let message = format!(
            "`{wanted}` has shape {:?}, but the texture `{name}` of `{}` needs {form}",
            buffer.shape, pass.entry
        );
        return Err(buffer.owner.place.error(message));
    }
    Ok(Texels {
        texture,
        extent: extent.iter().rev().map(|&side| side as u32).collect(),
        channels: channels as u32,
        is_half: texture
            .format
            .map_or_else(|| known_dtype(layout, buffer) == Some(Dtype::F16), |format| format.is_half),
    })
}

/// A sampled texture has no format, so it holds what the case or an earlier pass says.
fn known_dtype(layout: &Layout, buffer: &BufferLayout) -> Option<Dtype> {
    let declared = if buffer.is_gradient { buffer.owner.grad_dtype } else { buffer.owner.dtype };
    let of_owner =
        || known_dtype(layout, &layout.buffers[layout.find(&buffer.owner.name).filter(|_| buffer.is_gradient)?]);
    declared.or(buffer.views.iter().find_map(|view| view.dtype)).or_else(of_owner)
}
