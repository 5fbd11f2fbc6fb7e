// Every stage runs on a 2-D grid, since one axis holds only 65,535 workgroups.
// All bindings are read_write: CubeCL keeps many buffers in one page, and a page has one usage.

const WORKGROUP: u32 = 64u;

fn thread_number(id: vec3<u32>, grid: vec3<u32>) -> u32 {
    return id.y * grid.x * WORKGROUP + id.x;
}
