//! The rewrite of every labelled kernel is valid on every platform.

use super::Check;
use crate::adapters::wgsl::program::{Program, Resource};
use crate::gpu::tests::assert_translates;
use crate::shader::replicas::{Replicated, replicate};

#[test]
fn rewritten_kernels_translate_to_msl_hlsl_and_spirv() {
    let files = std::fs::read_dir("tests/kernels/correct").unwrap().map(|entry| entry.unwrap().path());
    let mut rewritten = 0;
    for path in files.filter(|path| path.extension().is_some_and(|extension| extension == "toml")) {
        let Check { spec, kind } = Check::case_file(&path).unwrap();
        let program = Program::new(&kind, &spec, &spec.params.points().unwrap()[0]).unwrap();
        // Backward passes are never batched, but add atomics and more shapes of code.
        for step in program.forward.iter().chain(&program.backward) {
            let copies = step.bindings.iter().filter_map(|(variable, resource)| {
                let Resource::Buffer(buffer) = resource else { return None };
                let layout = &program.layout.buffers[*buffer];
                Some(Replicated { variable: variable.handle, size: layout.size, stride: layout.replica_stride() })
            });
            assert_translates(
                &replicate(&step.module, &step.info, &copies.collect::<Vec<_>>(), step.workgroups[2]).unwrap(),
            );
            rewritten += 1;
        }
    }
    assert!(rewritten >= 40);
}
