//! What all functions of an instrumented module share: its sites, and the calls that report on them.

use std::cell::RefCell;
use std::collections::BTreeMap;

use naga::{
    AddressSpace, Barrier, BuiltIn, Expression as E, GlobalVariable, Handle, Scalar, ScalarKind, Statement, TypeInner,
    VectorSize,
};

use super::barriers::Barriers;
use super::memory::{Home, Memory, written_memory};
use super::updates::Updates;
use super::values::{fingerprint, is_poisoned, pieces, replaced};
use super::{Access, Chart, Rules, Site, View, Views, Watch, unset};
use crate::host::dtype::Dtype;
use crate::shader::Unsupported;
use crate::shader::rebuild::{Builder, Library, Original, Rebuilt, TRIPLE, Value, wrap};

/// These mirror `shaders/sanitizer.wgsl`.
pub(super) const MOST_MEMORIES: usize = 64;
const MOST_SITES: usize = (1 << 14) - 1;

pub(super) const WORD: TypeInner = TypeInner::Scalar(Scalar::U32);

/// What is known of a pointer, or of a value that is indexed.
#[derive(Clone, Default)]
pub(super) struct Path<'b> {
    pub name: Option<String>,
    pub global: Option<Handle<GlobalVariable>>,
    /// The number of its memory and its offset in bytes, if it could race.
    pub shared: Option<(usize, Value<'b>)>,
    /// An index on the way and the length that it must stay below: one that does not, if there is any.
    pub bound: Option<Value<'b>>,
    /// Which component it points at, where that counts as the whole vector of this size. The offset is then the vector's.
    pub component: Option<(Value<'b>, VectorSize)>,
    /// The site of its variable, if that has no first value.
    pub unset: Option<u32>,
}

pub(super) fn holds(bound: Value) -> Value {
    bound.member(0).below(bound.member(1))
}

fn casts_floats(function: &Original) -> bool {
    let is_float = |expression| function.type_of(expression).scalar_kind() == Some(ScalarKind::Float);
    function.function.expressions.iter().any(|(handle, expression)| {
        matches!(*expression, E::As { expr, convert: Some(_), .. } if is_float(expr) && !is_float(handle))
    })
}

pub(super) struct Watcher<'a> {
    pub builder: &'a Builder,
    pub library: &'a Library,
    views: &'a Views,
    pub rules: Rules,
    pub updates: Updates,
    pub barriers: Barriers,
    pub memories: Vec<Memory>,
    /// The global variables without a first value, and their sites.
    unset: BTreeMap<Handle<GlobalVariable>, u32>,
    has_atomics: bool,
    casts_floats: bool,

    /// Private variables: each memory's region of the journal, and a flag for each site in words of 32.
    regions: Vec<Handle<GlobalVariable>>,
    flags: RefCell<Vec<Handle<GlobalVariable>>>,
    sites: RefCell<Vec<Site>>,
}

impl<'a> Watcher<'a> {
    pub fn new(
        builder: &'a Builder,
        library: &'a Library,
        views: &'a Views,
        rules: Rules,
        functions: &[Original],
    ) -> Rebuilt<Self> {
        let (updates, mut memories) = (Updates::of(functions), written_memory(functions, views, rules));
        let has_atomics = memories.iter().any(|memory| memory.is_buffer() && !memory.has_plain_access);
        let is_updated = |home| {
            builder.edit(|module| {
                updates.variables.iter().any(|&variable| Home::of(module, views, variable) == Some(home))
            })
        };
        memories.retain(|memory| memory.has_plain_access || is_updated(memory.home));
        // An atomic load sees an update whole or not at all.
        memories.iter_mut().for_each(|memory| memory.is_read &= memory.has_plain_access);
        // One more is for the barriers.
        if memories.len() >= MOST_MEMORIES {
            return Err(Unsupported::Unwatchable("more variables than can be watched"));
        }
        let region = library.result_type(builder, "region_numbered");
        let mut watcher = Self {
            builder,
            library,
            views,
            rules,
            updates,
            barriers: Barriers::new(builder, functions, &memories),
            regions: memories.iter().map(|_| builder.add_global("region", AddressSpace::Private, region)).collect(),
            memories,
            unset: BTreeMap::new(),
            has_atomics,
            casts_floats: functions.iter().any(casts_floats),
            flags: RefCell::default(),
            sites: RefCell::default(),
        };
        for variable in
            functions.last().map(|&entry| unset::globals(entry, rules, &library.globals)).unwrap_or_default()
        {
            let site = watcher.site(Watch::Variable, &Path::default());
            watcher.unset.insert(variable, site);
        }
        Ok(watcher)
    }

    pub fn global(&self, variable: Handle<GlobalVariable>) -> Value<'a> {
        self.builder.add(E::GlobalVariable(variable))
    }

    pub fn region(&self, memory: usize) -> Value<'a> {
        self.global(self.regions[memory])
    }

    /// The bits of a float and an integer for what is undefined at a site, and whether a result is kept in spite of that.
    pub fn undefined_value(&self, site: u32) -> ([Value<'a>; 2], Value<'a>) {
        let all = self.library.call(self.builder, "undefined_value", &[self.builder.word(site)]);
        ([all.member(0), all.member(1)], all.member(2).equals(1))
    }

    fn fill_globals(&self, index: Value<'a>, invocations: u32) {
        let mut needs_barrier = false;
        for (&variable, &site) in &self.unset {
            let (pointer, (values, _)) = (self.global(variable), self.undefined_value(site));
            if pointer.ty().pointer_space() == Some(AddressSpace::WorkGroup) {
                unset::fill_together(pointer, index, invocations, values);
                needs_barrier = true;
            } else {
                unset::fill(pointer, values);
            }
        }
        if needs_barrier {
            self.builder.push(Statement::ControlBarrier(Barrier::WORK_GROUP));
        }
    }

    pub fn path_of(&self, variable: Handle<GlobalVariable>) -> Path<'a> {
        let (name, home) = self
            .builder
            .edit(|module| (module.global_variables[variable].name.clone(), Home::of(module, self.views, variable)));
        let memory = self.memories.iter().position(|memory| Some(memory.home) == home);
        Path {
            name,
            global: Some(variable),
            shared: memory.map(|memory| (memory, self.builder.word(0))),
            unset: self.unset.get(&variable).copied(),
            ..Path::default()
        }
    }

    fn view(&self, path: &Path) -> Option<View> {
        self.views.get(&path.global?).copied()
    }

    pub fn site(&self, watch: Watch, path: &Path) -> u32 {
        let mut sites = self.sites.borrow_mut();
        sites.push(Site { watch, span: self.builder.span(), name: path.name.clone(), global: path.global });
        sites.len() as u32
    }

    /// A new site, whose flag goes up here if `condition` holds.
    pub fn flag(&self, watch: Watch, path: &Path, condition: Option<Value<'a>>) -> u32 {
        let site = self.site(watch, path);
        self.raise(site, condition);
        site
    }

    pub fn raise(&self, site: u32, condition: Option<Value<'a>>) {
        let (builder, mut words) = (self.builder, self.flags.borrow_mut());
        let (word, bit) = (site as usize / 32, 1_u32 << (site % 32));
        while words.len() <= word {
            words.push(builder.add_global("flags", AddressSpace::Private, builder.add_type(WORD)));
        }
        let flags = self.global(words[word]);
        flags.store(flags.load() | condition.map_or_else(|| builder.word(bit), |condition| condition.pick(bit, 0)));
    }

    /// Returns whether the index is within its bound, and what a read gives if it is not.
    pub fn check_bound(&self, watch: Watch, path: &Path<'a>) -> Option<(Value<'a>, Value<'a>)> {
        let bound = path.bound.filter(|_| !matches!(self.view(path), Some(View::Unused)))?;
        let is_inside = holds(bound);
        let site = self.flag(watch, path, Some(is_inside.pick(0, 1).equals(1)));
        let [site, writes] = [site, (watch != Watch::ReadIndex).into()].map(|word| self.builder.word(word));
        Some((is_inside, self.library.call(self.builder, "on_index", &[site, bound, writes])))
    }

    /// What the shader goes on with, in place of the `value` that it has read.
    pub fn bounded(&self, path: &Path<'a>, value: Value<'a>) -> Rebuilt<Value<'a>> {
        let Some((is_inside, stand_in)) = self.check_bound(Watch::ReadIndex, path) else { return Ok(value) };
        let has_packed_floats = matches!(self.view(path), Some(View::Of { dtype, .. }) if dtype.is_float());
        replaced(
            value,
            is_inside | stand_in.member(2).equals(1),
            [0, (!has_packed_floats).into()].map(|member| stand_in.member(member)),
        )
    }

    pub fn check_written(&self, path: &Path<'a>, value: impl FnOnce() -> Value<'a>) {
        let (watch, dtype) = match (self.view(path), path.unset) {
            (Some(View::Of { dtype, is_blank: true, .. }), _) => (Watch::Unwritten, dtype),
            (_, Some(site)) => (Watch::Unset { variable: site as usize - 1 }, Dtype::U32),
            _ => return,
        };
        if let Some(is_poisoned) = is_poisoned(value(), dtype) {
            self.flag(watch, path, Some(path.bound.map_or(is_poisoned, |bound| holds(bound) & is_poisoned)));
        }
    }

    /// Enters an access through `pointer` in the history of its slots.
    pub fn check_order(&self, path: &Path<'a>, pointer: Value<'a>, value: Value<'a>, access: Access) {
        let Some((memory, offset)) = path.shared else { return };
        let (builder, Memory { granule, is_read, .. }, writes) =
            (self.builder, self.memories[memory].clone(), access != Access::Read);
        if !writes && !is_read {
            return;
        }
        let is_atomic = matches!(builder.pointee(pointer.handle), TypeInner::Atomic(_));
        let region = self.region_for_access(memory, writes, is_atomic);
        let site = self.site(Watch::Access { memory, access }, path);
        let [site, is_atomic, is_read] =
            [site, (is_atomic && access != Access::Update).into(), is_read.into()].map(|word| builder.word(word));
        let is_inside = path.bound.map_or_else(|| builder.add(E::Literal(naga::Literal::Bool(true))), holds);
        let whole = path.component.map_or(value, |(_, size)| builder.add(E::Splat { size, value: value.handle }));
        for (within, piece) in pieces(whole, granule) {
            let access = [region, (offset + within) / granule, is_inside, site, is_atomic];
            if writes {
                // Equal bits in two components are two different writes.
                let bits =
                    path.component.map_or_else(|| fingerprint(piece), |(index, _)| fingerprint(piece) + index + 1);
                self.library.run(builder, "on_write", &[&access[..], &[bits, is_read]].concat());
            } else {
                self.library.run(builder, "on_read", &access);
            }
        }
    }

    /// Wraps the entry point in what opens the journal and reports to it.
    pub fn finish(self) -> Rebuilt<Chart> {
        let (builder, library) = (self.builder, self.library);
        let size = builder.edit(|module| module.entry_points[0].workgroup_size);
        let [own, grid] = [BuiltIn::WorkGroupId, BuiltIn::NumWorkGroups].map(|id| move || builder.builtin(id, TRIPLE));
        let scheduled = || library.call(builder, "as_scheduled", &[own(), grid()]);
        let seen = |builtin, id: Value<'a>| match builtin {
            BuiltIn::WorkGroupId => scheduled(),
            BuiltIn::GlobalInvocationId => {
                id + (scheduled() - own()) * builder.compose(TRIPLE, &size.map(|size| builder.word(size)))
            }
            _ => id,
        };
        let mut of_barriers = None;
        wrap(builder, seen, |call| {
            let index = builder.builtin(BuiltIn::LocalInvocationIndex, WORD);
            library.run(builder, "begin", &[scheduled(), grid(), index]);
            if self.barriers.has_subgroup_barriers {
                library.run(builder, "begin_subgroup", &[builder.builtin(BuiltIn::SubgroupSize, WORD)]);
            }
            self.fill_globals(index, size.iter().product());
            for (number, &region) in (0..).zip(&self.regions) {
                builder.add(E::GlobalVariable(region)).store(library.call(
                    builder,
                    "region_numbered",
                    &[builder.word(number)],
                ));
            }
            call();
            of_barriers = self.compare_passages();
            // The flag of no site proves that the pass ran to its end.
            self.raise(0, None);
            for (word, flags) in (0..).zip(self.flags.take()) {
                library.run(builder, "raise_flags", &[builder.word(word), self.global(flags).load()]);
            }
            library.run(builder, "end", &[]);
        })?;
        let sites = self.sites.into_inner();
        if sites.len() > MOST_SITES {
            return Err(Unsupported::Unwatchable("more accesses than can be watched"));
        }
        Ok(Chart {
            sites,
            memories: self.memories.into_iter().chain(of_barriers).collect(),
            has_subgroup_barriers: self.barriers.has_subgroup_barriers,
            workgroup_size: size.iter().product(),
            has_atomics: self.has_atomics,
            casts_floats: self.casts_floats,
        })
    }
}
