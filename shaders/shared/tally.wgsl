// Adds up the records that reduce.wgsl wrote. Twin: the end of `reduce` in src/host/twins/probing.rs.

// Mirrors `Fold` in src/gpu/params.rs.
struct Params {
    count: u32,
    run: u32,
    zero: u32,
}

@group(0) @binding(0) var<storage, read_write> params: Params;
@group(0) @binding(1) var<storage, read_write> parts: array<Record>;
@group(0) @binding(2) var<storage, read_write> records: array<Record>;

struct Tally {
    odd: Sum,
    rest: Record,
    unwritten: bool,
}

fn with_part(tally: Tally, part: Record, zero: u32) -> Tally {
    var rest = tally.rest;
    rest.even += part.even;
    rest.noise_rss = hypot(rest.noise_rss, part.noise_rss);
    rest.noise_sum += part.noise_sum;
    rest.moved += part.moved - 1u;
    rest.broken += part.broken;
    let odd = add(add(tally.odd, part.odd_high, zero), part.odd_low, zero);
    return Tally(odd, rest, tally.unwritten || part.moved == 0u);
}

// Every `step`th part of a run, from its `first` on.
fn tally_of(run_number: u32, first: u32, step: u32) -> Tally {
    let p = params;
    var tally = Tally();
    for (var at = first; at < p.run; at += step) {
        tally = with_part(tally, parts[run_number * p.run + at], p.zero);
    }
    return tally;
}

fn record_of(tally: Tally, zero: u32) -> Record {
    var record = tally.rest;
    record.odd_high = high_part(tally.odd, zero);
    record.odd_low = low_part(tally.odd, zero);
    record.moved = select(record.moved + 1u, 0u, tally.unwritten);
    return record;
}
