//! Large tensors: cost and detection limit at 2^20 elements, how often one planted error is placed,
//! and how time and memory grow to 2^24. Takes the number of trials for each op, 100 by default, and the
//! names of the ops, all by default.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use gradprobe::{Check, CheckReport, Error, Pass, Shader, Wgsl};

const OPS: [&str; 9] =
    ["tanh", "softmax", "layer_norm", "matmul", "convolution", "relu", "max_pool", "cross_entropy", "mlp"];

/// Counts the Rust heap, which leaves out what a software adapter holds as device memory.
struct Counting;

static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

// SAFETY: every call is passed on to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HELD.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The process's peak resident memory in MiB since the last call, where Linux tells it.
fn take_peak_resident() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    std::fs::write("/proc/self/clear_refs", "5").ok()?;
    let kibibytes: usize = status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes >> 10)
}

fn case(op: &str, side: usize) -> Result<Check<Wgsl>, Error> {
    Ok(Check::case_file(format!("benches/kernels/{op}.toml"))?.causes(false).param("side", side))
}

fn row(op: &str, side: usize) -> Result<CheckReport, Error> {
    take_peak_resident();
    PEAK.store(HELD.load(Relaxed), Relaxed);
    let started = Instant::now();
    let report = case(op, side)?.run()?;
    let (case, x) = (&report.cases[0], &report.cases[0].inputs[0]);
    println!(
        "| {op} | 2^{} | {} | {:.2}% | {:.2}% | {} | {:.1} | {:.2} | {:.2} | {:.1} | {} |",
        x.components.ilog2(),
        case.outcome,
        100.0 * (x.certified + x.cleared) as f64 / x.components as f64,
        100.0 * x.detection_limit.unwrap_or(f64::NAN) / x.gradient_rms,
        case.cost.forwards,
        started.elapsed().as_secs_f64(),
        case.cost.host_seconds,
        case.cost.readback_bytes as f64 / x.components as f64,
        PEAK.load(Relaxed) as f64 / x.components as f64,
        take_peak_resident().map_or("?".into(), |peak| peak.to_string()),
    );
    Ok(report)
}

fn main() -> Result<(), Error> {
    let trials: usize = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(100);
    println!("On {}.\n", case("tanh", 16)?.run()?.adapter.name);
    println!(
        "| op | elements | outcome | covered | limit over RMS | forwards | seconds | host seconds | bytes read back a component | host bytes a component | peak MiB |"
    );
    println!("|---|---|---|---:|---:|---:|---:|---:|---:|---:|---:|");
    let named: Vec<&str> = OPS.into_iter().filter(|op| std::env::args().any(|argument| argument == *op)).collect();
    let ops = if named.is_empty() { OPS.into() } else { named };
    let sizes =
        ops.iter().map(|op| Ok(row(op, 1024)?.cases[0].inputs[0].gradient_rms)).collect::<Result<Vec<f64>, Error>>()?;
    if !std::env::args().any(|argument| argument == "--no-growth") {
        ["tanh", "layer_norm"].iter().try_for_each(|op| row(op, 4096).map(drop))?;
    }

    println!("\nOne error of 5% of the RMS among 2^20 elements:");
    for (number, (op, rms)) in ops.iter().zip(sizes).enumerate() {
        let (mut placed, mut most_forwards) = (0, 0);
        for trial in 0..trials {
            let index = (trial * ops.len() + number + 1) * 648_055 % (1 << 20);
            let plant = Pass::new("plant").shader(Shader::path("benches/kernels/plant.wgsl")).workgroups([1]);
            let report = case(op, 1024)?
                .backward(plant.param("index", index).param("error", 0.05 * rms))
                .seed(trial as u64 + 1)
                .run()?;
            placed += usize::from(report.cases[0].inputs[0].faults.iter().map(|fault| fault.index).eq([index]));
            most_forwards = most_forwards.max(report.cases[0].cost.forwards);
        }
        println!("{op}: placed in {placed} of {trials} trials, in at most {most_forwards} forwards");
    }
    Ok(())
}
