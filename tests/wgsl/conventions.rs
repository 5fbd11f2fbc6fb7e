//! WGSL that naga refuses as it is written, settings that a shader writes, and terminal losses.

use gradprobe::{Buffer, Check, Input, Outcome, Pass, Shader, Wgsl};

use crate::folder::{expect, has_tangents};

const BUFFERS: &str = "
    @group(0) @binding(0) var<storage> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @group(0) @binding(2) var<storage> dy: array<f32>;
    @group(0) @binding(3) var<storage, read_write> dx: array<f32>;";

/// `code` has the entry point `forward`, for a grid of `threads`. `gradient` is an expression for `dx[i]`.
fn op(code: &str, threads: &[u32], gradient: &str, y: Buffer) -> Check<Wgsl> {
    let backward = format!(
        "@compute @workgroup_size(8) fn backward(@builtin(global_invocation_id) id: vec3u) {{
        let i = id.x; dx[i] = {gradient}; }}"
    );
    Check::wgsl("op", Shader::source(format!("{code}{BUFFERS}{backward}")))
        .input(Input::normal([96]).grad("dx"))
        .output(y)
        .forward(Pass::new("forward").threads(threads.iter().copied()))
        .backward(Pass::new("backward").threads([96]))
}

fn y() -> Buffer {
    Buffer::new("y", [96]).grad("dy")
}

#[test]
fn pointers_pass_through_helpers_into_any_memory() {
    let code = "requires unrestricted_pointer_parameters;
        struct Tile { rows: array<array<f32, 4>, 2> }
        var<workgroup> tile: Tile;
        override scale = 1.0;
        fn last(all: ptr<storage, array<f32>>, i: i32) -> f32 { return (*all)[arrayLength(all) - 1u - u32(i)]; }
        fn put(factor: f32, cell: ptr<workgroup, f32>, value: ptr<function, f32>) { *cell = scale * factor * *value; }
        fn fill(row: ptr<workgroup, array<f32, 4>>, at: i32, all: ptr<storage, array<f32>>, i: i32) {
            var value = 0.5;
            for (var k = 0; k < 2; k++) { value *= last(all, i); }
            put(4.0, &(*row)[at], &value);
        }
        fn store(cell: ptr<storage, f32, read_write>, value: f32) { *cell = value; }
        @compute @workgroup_size(8) fn forward(@builtin(global_invocation_id) id: vec3u) {
            let row = &tile.rows[id.x % 8u / 4u];
            fill(row, i32(id.x % 4u), &x, i32(id.x));
            store(&y[id.x], (*row)[id.x % 4u] + last(&x, 95 - i32(id.x)));
        }";
    assert!(has_tangents(&expect(
        op(code, &[96], "4.0 * last(&x, 95 - i32(i)) * last(&dy, i32(i)) + dy[i]", y()),
        Outcome::Ok
    )));
    expect(op(code, &[96], "4.0 * x[i] * dy[i] + dy[i]", y()), Outcome::Fault);
}

#[test]
fn a_flattened_workgroup_keeps_its_ids() {
    let code = "struct Ids { @builtin(local_invocation_id) local: vec3u, @builtin(subgroup_invocation_id) lane: u32 }
        @compute @workgroup_size(2, 3, 2)
        fn forward(ids: Ids, @builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
            let i = id.x + 4u * id.y + 24u * id.z;
            let holds = all(ids.local == id % vec3(2u, 3u, 2u)) && index == dot(ids.local, vec3(1u, 2u, 6u));
            if holds && ids.lane < 128u { y[i] = f32(i + 1u) * x[i]; }
        }";
    assert!(has_tangents(&expect(op(code, &[4, 6, 4], "f32(i + 1u) * dy[i]", y()), Outcome::Ok)));
}

#[test]
fn written_settings_reach_backward_and_start_anew_in_each_run() {
    let code = "struct Settings { gain: f32, count: atomic<u32>, spare: array<atomic<u32>, 1> }
        @group(1) @binding(0) var<storage, read_write> settings: Settings;
        @compute @workgroup_size(8) fn forward(@builtin(global_invocation_id) id: vec3u) {
            atomicAdd(&settings.count, 1u);
            y[id.x] = settings.gain * x[id.x];
        }";
    let check = |gradient| op(code, &[96], gradient, y()).param("gain", 3).param("count", 4).param("spare", 2);
    assert!(has_tangents(&expect(check("f32(settings.count + settings.spare[0]) / 34.0 * dy[i]"), Outcome::Ok)));
    expect(check("f32(settings.count) / 34.0 * dy[i]"), Outcome::Fault);
}

#[test]
fn a_terminal_loss_is_checked_alone_and_beside_another_output() {
    let code = "var<push_constant> count: u32;
        @group(1) @binding(0) var<storage, read_write> loss: f32;
        @compute @workgroup_size(1) fn forward() {
            loss = 0.0;
            for (var i = 0u; i < count; i++) { y[i] = sin(x[i]); loss += x[i] * x[i] / 96.0; }
        }";
    let check =
        |gradient, y| op(code, &[1], gradient, y).param("count", 96).output(Buffer::new("loss", [1]).cotangent_one());
    for method in [gradprobe::Method::Tangents, gradprobe::Method::Differences] {
        let unseen = || Buffer::new("y", [96]);
        expect(check("x[i] / 48.0", unseen()).method(method), Outcome::Ok);
        expect(check("x[i] / 96.0", unseen()).method(method), Outcome::Fault);
        expect(check("x[i] / 48.0 + cos(x[i]) * dy[i]", y()).method(method), Outcome::Ok);
        expect(check("x[i] / 47.0 + cos(x[i]) * dy[i]", y()).method(method), Outcome::Fault);
        expect(check("x[i] / 48.0 + cos(x[i])", y()).method(method), Outcome::Fault);
    }
}
