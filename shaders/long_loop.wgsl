// Tries to loop `rounds` times, and says how far it came.

struct Trial {
    rounds: u32,
    // Work that no compiler can turn into a formula.
    state: u32,
}

@group(0) @binding(0) var<storage, read_write> trial: Trial;

@compute @workgroup_size(1)
fn main() {
    let due = trial.rounds;
    var state = trial.state;
    var done = 0u;
    for (; done < due; done++) {
        state = state * state + done;
    }
    trial = Trial(done, state);
}
