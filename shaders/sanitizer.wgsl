// What an instrumented shader calls. src/shader/sanitize/journal.rs lays out the journal and reads it.
// It has no loops, since lavapipe would count their rounds against the user's.

struct Orders {
    is_reversed: u32,
    // From this site to `last_stand_in_site`, reads out of bounds give `stand_in`.
    first_stand_in_site: u32,
    stand_in: vec2<u32>,
    zero: f32,
    first_record: u32,
    // The bits that tell the invocations of a workgroup apart.
    local_bits: u32,
    // Whether those reads give the last element instead, as on a device that clamps.
    clamps: u32,
    // What variables without a first value start with. If it is zero, they start with `stand_in`.
    poison: u32,
    @size(12) last_stand_in_site: u32,
}

// The history of some memory. A unit is a slot of storage, or one workgroup's copy of a variable.
struct Region {
    start: u32,
    units: u32,
    // The units from this one on have a history in this run.
    first: u32,
    slots_per_unit: u32,
    words_per_slot: u32,
    is_local: u32,
    // Where a stamp's count of barriers begins.
    epoch_shift: u32,
    // The low bits of that count, which are for a subgroup's barriers.
    subgroup_bits: u32,
    // The rest is each invocation's own, and starts at zero. The barriers that have ordered this memory:
    epoch: u32,
    // The subgroup's barriers since the last of those.
    subgroup_epoch: u32,
    // Whether a fence has followed the last write and the last barrier.
    is_fenced: u32,
    // Whether a ticket has ordered this workgroup after the others that have been here.
    is_acquired: u32,
}

// This is read-only, so that a compiler can see that a branch on it is the same for all invocations.
struct Setup {
    orders: Orders,
    regions: array<Region, 64>,
}

struct Journal {
    words: array<atomic<u32>>,
}

// What an invocation will report when it ends. Zero is no record.
struct Pending {
    record: u32,
    facts: vec4<u32>,
}

@group(0) @binding(0) var<storage, read_write> journal: Journal;
@group(0) @binding(1) var<storage, read> setup: Setup;
var<private> orders: Orders;
var<private> own_workgroup: u32;
var<private> own_index: u32;
// The bits that tell the lanes of a subgroup apart. Zero in a shader without subgroup barriers.
var<private> lane_bits: u32;
var<private> pending_stray: Pending;
var<private> pending_race: Pending;

const RECORD_WORDS = 6u;
const ORDERED = 0u;
const SAME_WORKGROUP = 1u;
const OTHER_WORKGROUP = 2u;
// A slot's history is pairs of a stamp and a detail. Two more follow the last reader's: those of readers that were
// unordered with a later one, in its workgroup and outside it.
const LAST_WRITER = 0u;
const RIVAL_WRITER = 2u;
const LAST_READER = 4u;

fn as_scheduled(workgroup: vec3<u32>, grid: vec3<u32>) -> vec3<u32> {
    return select(workgroup, grid - 1u - workgroup, setup.orders.is_reversed != 0u);
}

fn begin(workgroup: vec3<u32>, grid: vec3<u32>, index: u32) {
    orders = setup.orders;
    own_workgroup = (workgroup.z * grid.y + workgroup.y) * grid.x + workgroup.x;
    own_index = index;
}

fn region_numbered(number: u32) -> Region {
    return setup.regions[number];
}

// No compiler can know this, so it cannot drop what is multiplied by a sum with it.
fn opaque_zero() -> f32 {
    return orders.zero;
}

fn begin_subgroup(size: u32) {
    lane_bits = firstTrailingBit(size);
}

// Differs between most invocations.
fn own_mark() -> u32 {
    return (own_workgroup << orders.local_bits) | own_index;
}

// The bits of a float, an integer, and whether to keep the value that they would stand in for.
fn stand_in_for(site: u32) -> vec3<u32> {
    let is_chosen = (orders.first_stand_in_site <= site) & (site <= orders.last_stand_in_site);
    return select(vec3(0u), vec3(orders.stand_in, orders.clamps), is_chosen);
}

fn undefined_value(site: u32) -> vec3<u32> {
    return select(stand_in_for(site), vec3(orders.poison, orders.poison, 1u), orders.poison != 0u);
}

// A site has two records, and the odd one is the graver. The first of the gravest stays.
fn graver(known: Pending, happened: bool, record: u32, facts: vec4<u32>) -> Pending {
    let takes = happened & ((known.record == 0u) | ((record & 1u) > (known.record & 1u)));
    return Pending(select(known.record, record, takes), select(known.facts, facts, takes));
}

// `bound` is an index and a length. The result is what a read gives, and whether it keeps the clamped element.
fn on_index(site: u32, bound: vec2<u32>, writes: u32) -> vec3<u32> {
    pending_stray = graver(pending_stray, bound.x >= bound.y, 2u * site + writes, vec4(bound, 0u, 0u));
    return stand_in_for(site);
}

// Zero is for a slot without a history.
fn history_of(region: Region, slot: u32, is_inside: bool) -> u32 {
    let is_local = region.is_local != 0u;
    let unit = select(slot, own_workgroup, is_local) - region.first;
    let at = region.start + (unit * region.slots_per_unit + select(0u, slot, is_local)) * region.words_per_slot;
    return select(0u, at, is_inside & (unit < region.units));
}

// `passages` stands for how often, and through which calls, this invocation has come to one barrier.
fn has_diverged(region: Region, barrier: u32, passages: u32) -> bool {
    let at = history_of(region, barrier, true);
    if at == 0u {
        return false;
    }
    let own = 2u * passages + 1u;
    let other = atomicExchange(&journal.words[at], own);
    return (other != 0u) & (other != own);
}

fn epoch_in(region: Region) -> u32 {
    return min(region.epoch, 0xffffffffu >> (region.epoch_shift + region.subgroup_bits));
}

// From the top: the epoch, the workgroup counted from one, the invocation, and whether the access is atomic.
fn stamp_in(region: Region, is_atomic: u32) -> u32 {
    let workgroup = select(own_workgroup, 0u, region.is_local != 0u) + 1u;
    let epochs = (epoch_in(region) << region.subgroup_bits) | min(region.subgroup_epoch, (1u << region.subgroup_bits) - 1u);
    return (epochs << region.epoch_shift) | (((workgroup << orders.local_bits) | own_index) << 1u) | is_atomic;
}

fn separation(region: Region, own: u32, other: u32) -> u32 {
    let apart = ((own ^ other) & ((1u << region.epoch_shift) - 1u)) >> 1u;
    let shift = region.epoch_shift + region.subgroup_bits;
    // The last epoch that a stamp can hold stands for all later ones.
    let is_level = (own >> shift == other >> shift) & (own >> shift != 0xffffffffu >> shift);
    let is_last = ((~own >> region.epoch_shift) & ((1u << region.subgroup_bits) - 1u)) == 0u;
    let is_subgroup_ordered = (apart >> lane_bits == 0u) & (is_last | ((own ^ other) >> region.epoch_shift != 0u));
    let within = select(ORDERED, SAME_WORKGROUP, is_level & !is_subgroup_ordered);
    let found = select(within, select(OTHER_WORKGROUP, ORDERED, region.is_acquired != 0u), apart >> orders.local_bits != 0u);
    return select(found, ORDERED, (other == 0u) | (apart == 0u) | ((own & other & 1u) == 1u));
}

// From the top: the site in 14 bits, the epoch in 4, and a hash of what was written in 14.
fn detail_of(region: Region, site: u32, bits: u32) -> u32 {
    return (site << 18u) | ((epoch_in(region) & 15u) << 14u) | (((bits ^ (bits >> 15u)) * 0x9e3779b1u) >> 18u);
}

fn writes_other_bits(own: u32, other: u32, apart: u32) -> bool {
    let is_level = ((own ^ other) >> 14u & 15u) == 0u;
    return (other != 0u) & (is_level | (apart == OTHER_WORKGROUP)) & (((own ^ other) & 0x3fffu) != 0u);
}

fn note_race(happened: bool, site: u32, is_harmful: bool, slot: u32, own: u32, other: u32, detail: u32) {
    pending_race = graver(pending_race, happened, 2u * site + u32(is_harmful), vec4(slot, own, other, detail >> 18u));
}

fn on_write(region: Region, slot: u32, is_inside: bool, site: u32, is_atomic: u32, bits: u32, is_read: u32) {
    let at = history_of(region, slot, is_inside);
    if at != 0u {
        let own = stamp_in(region, is_atomic);
        let detail = detail_of(region, site, bits);
        // The detail goes first, so that whoever meets a stamp finds its detail too: before or after its own.
        let before = atomicExchange(&journal.words[at + LAST_WRITER + 1u], detail);
        let writer = atomicExchange(&journal.words[at + LAST_WRITER], own);
        if writer != 0u {
            against_writers(region, slot, at, vec2(own, detail), vec2(writer, before));
        }
        if is_read != 0u {
            against_readers(region, slot, site, at + LAST_READER, own);
        }
    }
}

// Whoever wrote the same bits stays on as a rival, since this invocation may yet write others.
fn against_writers(region: Region, slot: u32, at: u32, own: vec2<u32>, last: vec2<u32>) {
    let is_last = separation(region, own.x, last.x) != ORDERED;
    let pair = at + select(RIVAL_WRITER, LAST_WRITER, is_last);
    let other = select(atomicLoad(&journal.words[at + RIVAL_WRITER]), last.x, is_last);
    let after = atomicLoad(&journal.words[pair + 1u]);
    let before = select(after, last.y, is_last & (last.y != 0u));
    let apart = separation(region, own.x, other);
    let differs = writes_other_bits(own.y, before, apart) | writes_other_bits(own.y, after, apart);
    note_race(apart != ORDERED, own.y >> 18u, differs, slot, own.x, other, before);
    if is_last {
        atomicStore(&journal.words[at + RIVAL_WRITER + 1u], before);
        atomicStore(&journal.words[at + RIVAL_WRITER], other);
    }
}

fn against_readers(region: Region, slot: u32, site: u32, at: u32, own: u32) {
    var met = vec2(0u, at);
    met = or_if_unordered(met, region, own, at + 2u * OTHER_WORKGROUP);
    met = or_if_unordered(met, region, own, at + 2u * SAME_WORKGROUP);
    met = or_if_unordered(met, region, own, at);
    note_race(met.x != 0u, site, true, slot, own, met.x, atomicLoad(&journal.words[met.y + 1u]));
}

fn or_if_unordered(met: vec2<u32>, region: Region, own: u32, at: u32) -> vec2<u32> {
    let reader = atomicLoad(&journal.words[at]);
    return select(met, vec2(reader, at), separation(region, own, reader) != ORDERED);
}

fn on_read(region: Region, slot: u32, is_inside: bool, site: u32, is_atomic: u32) {
    let at = history_of(region, slot, is_inside);
    if at != 0u {
        let own = stamp_in(region, is_atomic);
        let detail = atomicExchange(&journal.words[at + LAST_READER + 1u], site << 18u);
        let reader = atomicExchange(&journal.words[at + LAST_READER], own);
        let apart = separation(region, own, reader);
        if apart != ORDERED {
            atomicStore(&journal.words[at + LAST_READER + 2u * apart + 1u], detail);
            atomicStore(&journal.words[at + LAST_READER + 2u * apart], reader);
        }
        let writer = atomicLoad(&journal.words[at + LAST_WRITER]);
        let is_race = separation(region, own, writer) != ORDERED;
        note_race(is_race, site, true, slot, own, writer, atomicLoad(&journal.words[at + LAST_WRITER + 1u]));
    }
}

fn raise_flags(word: u32, flags: u32) {
    if (flags & ~atomicLoad(&journal.words[word])) != 0u {
        atomicOr(&journal.words[word], flags);
    }
}

fn report(pending: Pending) {
    let at = orders.first_record + pending.record * RECORD_WORDS;
    if pending.record != 0u && atomicExchange(&journal.words[at], 1u) == 0u {
        atomicStore(&journal.words[at + 1u], own_workgroup);
        atomicStore(&journal.words[at + 2u], pending.facts.x);
        atomicStore(&journal.words[at + 3u], pending.facts.y);
        atomicStore(&journal.words[at + 4u], pending.facts.z);
        atomicStore(&journal.words[at + 5u], pending.facts.w);
    }
}

fn end() {
    report(pending_stray);
    report(pending_race);
}
