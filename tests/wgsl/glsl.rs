//! Vulkan GLSL and SPIR-V. These need `glslc`.

use std::process::Command;

use gradprobe::{Buffer, Check, Dtype, Error, Input, Method, Outcome, Pass, Shader, Wgsl};

use crate::folder::{Folder, expect, has_tangents, refused};

/// Its backward is right if `slope` is 0.5.
fn softmax(stored: &str, slope: f64) -> Check<Wgsl> {
    Check::wgsl("softmax", Shader::path("tests/kernels/reach/rows.comp"))
        .define_text("STORED", stored)
        .param("cols", 20)
        .param("magic", 1_431_655_766)
        .param("scale", 0.5)
        .param("BLOCK", 8)
        .param("SCALED", true)
        .input(Input::normal(["3", "cols"]).grad("dx"))
        .output(Buffer::new("y", ["3", "cols"]).grad("dy"))
        .forward(Pass::new("main").workgroups([3]))
        .backward(Pass::new("main").workgroups([3]).define("BACKWARD", true).define("SLOPE", slope))
}

#[test]
fn a_typical_vulkan_kernel_gets_tangents() {
    for stored in ["float", "float16_t"] {
        let case = expect(softmax(stored, 0.5).define("CARRIED", false), Outcome::Ok);
        assert!(has_tangents(&case) && case.finding("shader").is_none(), "{case}");
        expect(softmax(stored, 1.0), Outcome::Fault);
    }
    assert!(expect(softmax("float", 0.5).method(Method::Differences), Outcome::Ok).finding("unbatched").is_none());
}

#[test]
fn what_naga_cannot_read_runs_as_it_is() {
    let case = expect(softmax("float", 0.5).define("CARRIED", true), Outcome::Ok);
    assert!(!has_tangents(&case) && case.finding("shader").unwrap().message.contains("IAddCarry"), "{case}");
    expect(softmax("float", 0.52).define("CARRIED", true), Outcome::Fault);
    refused(Ok(softmax("float", 0.5).define("CARRIED", true).method(Method::Tangents)), &["naga cannot read"]);
}

#[test]
fn bf16_may_lie_in_16_bit_integers() {
    let source = "#version 450
        #extension GL_EXT_shader_explicit_arithmetic_types_int16 : require
        layout(local_size_x = 8) in;
        layout(binding = 0) readonly buffer A { uint16_t a[]; };
        layout(binding = 1) buffer B { uint16_t b[]; };
        void main() {
            uint i = gl_GlobalInvocationID.x;
            b[i] = uint16_t(floatBitsToUint(GAIN * uintBitsToFloat(uint(a[i]) << 16)) >> 16);
        }";
    let check = |x: Input, gain: f64| {
        let pass = |a, b, gain| Pass::new("main").threads([64]).bind("a", a).bind("b", b).define("GAIN", gain);
        Check::wgsl("double", Shader::source(source))
            .input(x.grad("dx"))
            .output(Buffer::new("y", [64]).grad("dy").dtype(Dtype::Bf16))
            .forward(pass("x", "y", 2.0))
            .backward(pass("dy", "dx", gain))
    };
    expect(check(Input::normal([64]).dtype(Dtype::Bf16), 2.0), Outcome::Ok);
    expect(check(Input::normal([64]).dtype(Dtype::Bf16), 4.0), Outcome::Fault);
    refused(Ok(check(Input::normal([64]), 2.0)), &["16-bit integers", "`dtype`"]);
}

const SCALING: &str = "#version 450
#include \"head.glsl\" // ∂y/∂x, à la carte
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) writeonly buffer B { float b[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) b[i] = GAIN * a[i];
}";
const HEAD: &str = "layout(local_size_x_id = 4) in;
layout(constant_id = 2) const float GAIN = 2.0;
layout(push_constant) uniform Sizes { uint n; };";

/// `names` are those of the buffer that is read, and of the one that is written.
fn scaling(folder: &Folder, top: &str, [a, b]: [&str; 2], params: [&str; 2]) -> Result<Check<Wgsl>, Error> {
    let pass = |part, from, to, params| {
        format!(
            "[[{part}]]\nentry = 'main'\nthreads = ['n']\nbind = {{ {a} = '{from}', {b} = '{to}' }}\nparams = {{ {params} }}\n"
        )
    };
    folder.case(top, &(pass("forward", "x", "y", params[0]) + &pass("backward", "dy", "dx", params[1])))
}

#[test]
fn includes_and_errors_are_the_users_own_files() {
    let (folder, top) = (Folder::new(), "shader = 'op.comp'\ninclude = ['lib']");
    let check = |top| scaling(&folder, top, ["a", "B"], ["GAIN = 3, local_size_x = 16", "GAIN = 3"]);
    folder.write("op.comp", SCALING).write("lib/head.glsl", format!("\u{feff}{}", HEAD.replace('\n', "\r\n")));
    assert!(expect(check(top).unwrap(), Outcome::Ok).finding("shader").is_none());
    expect(check("shader = 'op.comp'\nprelude = ['lib/head.glsl']").unwrap(), Outcome::Ok);
    refused(check("shader = 'op.comp'"), &["op.comp:2:", "cannot find"]);
    folder.write("op.comp", SCALING.replace("GAIN *", "GIAN *"));
    refused(check(top), &["op.comp:7:5", "GIAN", "if (i < n) b[i]"]);
    folder.write("lib/head.glsl", HEAD.replace("const float", "const flaot"));
    refused(check(top), &["head.glsl:2:1"]);
    folder.write("op.comp", SCALING.replace("GAIN *", "imageLoad(picture, ivec2(0)).x *"));
    folder.write("lib/head.glsl", format!("{HEAD}\nlayout(binding = 5, r32f) uniform image2D picture;"));
    refused(check(top), &["case.toml:", "`picture`"]);
    folder.write("op.comp", SCALING.replace("GAIN * a[i]", "subgroupClusteredAdd(a[i], 2)"));
    folder.write("lib/head.glsl", format!("#extension GL_KHR_shader_subgroup_clustered : require\n{HEAD}"));
    refused(check(top), &["the capability GroupNonUniformClustered"]);
}

#[test]
fn spirv_files_are_read_with_and_without_names() {
    let folder = Folder::new();
    let compile = |flags: [&str; 2]| {
        let mut glslc = Command::new("glslc");
        assert!(
            glslc
                .current_dir(folder.path(""))
                .args(flags)
                .args(["op.comp", "-o", "op.spv"])
                .status()
                .unwrap()
                .success()
        );
    };
    folder.write("op.comp", SCALING).write("head.glsl", HEAD);
    let check = |names, params| scaling(&folder, "shader = 'op.spv'", names, params);
    for target in ["--target-env=vulkan1.0", "--target-env=vulkan1.2"] {
        compile([target, "-g"]);
        assert!(has_tangents(&expect(check(["a", "b"], ["", "GAIN = 2"]).unwrap(), Outcome::Ok)));
    }
    compile(["--target-env=vulkan1.1", "-O"]);
    let numbered = ["binding_0", "binding_1"];
    refused(check(numbered, ["", ""]), &["`field_0` has no param"]);
    expect(check(numbered, ["field_0 = 'n'"; 2]).unwrap(), Outcome::Ok);
    expect(check(numbered, ["field_0 = 'n'", "field_0 = 'n', constant_2 = 3"]).unwrap(), Outcome::Fault);

    let whole = std::fs::read(folder.path("op.spv")).unwrap();
    for len in (0..whole.len()).step_by(14) {
        folder.write("op.spv", &whole[..len]);
        refused(check(numbered, ["field_0 = 'n'"; 2]), &["op.spv"]);
    }
}

/// Another compiler's SPIR-V, over many shapes of code.
#[test]
fn labelled_kernels_keep_their_verdicts_as_spirv() {
    use naga::back::spv::{Options, WriterFlags, write_vec};
    use naga::valid::{Capabilities, ValidationFlags, Validator};
    for name in ["correct/embedding", "correct/glu_bf16", "correct/maxpool", "faulty/mse_small_gradient"] {
        let (folder, path) = (Folder::new(), std::path::Path::new("tests/kernels").join(name));
        let mut case = std::fs::read_to_string(path.with_extension("toml")).unwrap();
        let shaders: Vec<String> = case.split('"').filter(|text| text.ends_with(".wgsl")).map(String::from).collect();
        for (number, shader) in shaders.iter().enumerate() {
            let module =
                naga::front::wgsl::parse_str(&std::fs::read_to_string(path.with_file_name(shader)).unwrap()).unwrap();
            let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module).unwrap();
            let options = Options { flags: WriterFlags::DEBUG, ..Options::default() };
            let words = write_vec(&module, &info, &options, None).unwrap();
            folder.write(&format!("{number}.spv"), bytemuck::cast_slice(&words));
            case = case.replace(&format!("\"{shader}\""), &format!("\"{number}.spv\""));
        }
        let check = Check::case_file(folder.write("case.toml", case).path("case.toml")).unwrap();
        let case = expect(check.shrink(false), if name.starts_with("correct") { Outcome::Ok } else { Outcome::Fault });
        assert!(has_tangents(&case), "{case}");
    }
}
