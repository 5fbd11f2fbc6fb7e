//! What all functions of an instrumented module share: its sites, and the calls that report on them.

use std::cell::RefCell;

use naga::{
    AddressSpace, Barrier, BuiltIn, Expression as E, GlobalVariable, Handle, Scalar, ScalarKind, Statement, TypeInner,
};

use super::memory::{Home, Memory, written_memory};
use super::values::{fingerprint, is_poisoned, pieces, replaced};
use super::{Chart, Site, View, Views, Watch};
use crate::shader::Unsupported;
use crate::shader::rebuild::{Builder, Library, Original, Rebuilt, TRIPLE, Value, statements, wrap};

/// These mirror `shaders/sanitizer.wgsl`.
pub(super) const MOST_MEMORIES: usize = 64;
const MOST_SITES: usize = (1 << 14) - 1;

const WORD: TypeInner = TypeInner::Scalar(Scalar::U32);

/// What is known of a pointer, or of a value that is indexed.
#[derive(Clone, Default)]
pub(super) struct Path<'b> {
    pub name: Option<String>,
    pub global: Option<Handle<GlobalVariable>>,
    /// The number of its memory and its offset in bytes, if it could race.
    pub shared: Option<(usize, Value<'b>)>,
    /// An index on the way and the length that it must stay below: one that does not, if there is any.
    pub bound: Option<Value<'b>>,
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
    memories: Vec<Memory>,
    has_atomics: bool,
    casts_floats: bool,
    /// GLSL orders storage by a memory barrier that comes before an ordinary one.
    fences_storage: bool,
    /// Private variables: each memory's region of the ledger, and a flag for each site in words of 32.
    regions: Vec<Handle<GlobalVariable>>,
    flags: RefCell<Vec<Handle<GlobalVariable>>>,
    sites: RefCell<Vec<Site>>,
}

impl<'a> Watcher<'a> {
    pub fn new(builder: &'a Builder, library: &'a Library, views: &'a Views, functions: &[Original]) -> Rebuilt<Self> {
        let (memories, atomic): (Vec<_>, Vec<_>) =
            written_memory(functions, views).into_iter().partition(|memory| memory.has_plain_access);
        if memories.len() > MOST_MEMORIES {
            return Err(Unsupported::Unwatchable("more variables than can be watched"));
        }
        let fences_storage = functions
            .iter()
            .flat_map(|function| statements(&function.function.body))
            .any(|statement| matches!(statement, Statement::MemoryBarrier(kinds) if kinds.contains(Barrier::STORAGE)));
        let region = library.result_type(builder, "region_numbered");
        Ok(Self {
            builder,
            library,
            views,
            regions: memories.iter().map(|_| builder.add_global("region", AddressSpace::Private, region)).collect(),
            memories,
            has_atomics: atomic.iter().any(|memory| matches!(memory.home, Home::Buffer(_))),
            casts_floats: functions.iter().any(casts_floats),
            fences_storage,
            flags: RefCell::default(),
            sites: RefCell::default(),
        })
    }

    pub fn path_of(&self, variable: Handle<GlobalVariable>) -> Path<'a> {
        let (name, home) = self
            .builder
            .edit(|module| (module.global_variables[variable].name.clone(), Home::of(module, self.views, variable)));
        let memory = self.memories.iter().position(|memory| Some(memory.home) == home);
        Path { name, global: Some(variable), shared: memory.map(|memory| (memory, self.builder.word(0))), bound: None }
    }

    fn view(&self, path: &Path) -> Option<View> {
        self.views.get(&path.global?).copied()
    }

    fn site(&self, watch: Watch, path: &Path) -> u32 {
        let mut sites = self.sites.borrow_mut();
        sites.push(Site { watch, span: self.builder.span(), name: path.name.clone(), global: path.global });
        sites.len() as u32
    }

    /// A new site, whose flag goes up here if `condition` holds.
    pub fn flag(&self, watch: Watch, path: &Path, condition: Option<Value<'a>>) -> u32 {
        let (builder, site, mut words) = (self.builder, self.site(watch, path), self.flags.borrow_mut());
        let (word, bit) = (site as usize / 32, 1_u32 << (site % 32));
        while words.len() <= word {
            words.push(builder.add_global("flags", AddressSpace::Private, builder.add_type(WORD)));
        }
        let flags = builder.add(E::GlobalVariable(words[word]));
        flags.store(flags.load() | condition.map_or_else(|| builder.word(bit), |condition| condition.pick(bit, 0)));
        site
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
        if let Some(View::Of { dtype, is_blank: true, .. }) = self.view(path)
            && let Some(is_poisoned) = is_poisoned(value(), dtype)
        {
            self.flag(Watch::Unwritten, path, Some(path.bound.map_or(is_poisoned, |bound| holds(bound) & is_poisoned)));
        }
    }

    /// Enters an access through `pointer` in the history of its slots.
    pub fn check_order(&self, path: &Path<'a>, pointer: Value<'a>, value: Value<'a>, writes: bool) {
        let Some((memory, offset)) = path.shared else { return };
        let (builder, Memory { granule, is_read, .. }) = (self.builder, self.memories[memory].clone());
        let is_atomic = matches!(builder.pointee(pointer.handle), TypeInner::Atomic(_));
        let [site, is_atomic, is_read] =
            [self.site(Watch::Access { memory, writes }, path), is_atomic.into(), is_read.into()]
                .map(|word| builder.word(word));
        let is_inside = path.bound.map_or_else(|| builder.add(E::Literal(naga::Literal::Bool(true))), holds);
        let region = builder.add(E::GlobalVariable(self.regions[memory])).load();
        for (within, piece) in pieces(value, granule) {
            let access = [region, (offset + within) / granule, is_inside, site, is_atomic];
            match writes {
                true => self.library.run(builder, "on_write", &[&access[..], &[fingerprint(piece), is_read]].concat()),
                false => self.library.run(builder, "on_read", &access),
            }
        }
    }

    pub fn pass_barrier(&self, kinds: Barrier) -> Rebuilt<()> {
        if kinds == Barrier::SUB_GROUP {
            return Err(Unsupported::Unwatchable("a subgroup barrier"));
        }
        let steps = [kinds.contains(Barrier::STORAGE) || self.fences_storage, kinds.contains(Barrier::WORK_GROUP)];
        self.library.run(self.builder, "pass_barrier", &steps.map(|step| self.builder.word(step.into())));
        Ok(())
    }

    /// Wraps the entry point in what opens the ledger and reports to it.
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
        // The flag of no site proves that the pass ran to its end.
        let mut flags = self.flags.take();
        flags.extend(
            flags.is_empty().then(|| builder.add_global("flags", AddressSpace::Private, builder.add_type(WORD))),
        );
        wrap(builder, seen, |call| {
            library.run(builder, "begin", &[scheduled(), grid(), builder.builtin(BuiltIn::LocalInvocationIndex, WORD)]);
            for (number, &region) in (0..).zip(&self.regions) {
                builder.add(E::GlobalVariable(region)).store(library.call(
                    builder,
                    "region_numbered",
                    &[builder.word(number)],
                ));
            }
            call();
            for (word, &flags) in (0..).zip(&flags) {
                let raised = builder.add(E::GlobalVariable(flags)).load() | u32::from(word == 0);
                library.run(builder, "raise_flags", &[builder.word(word), raised]);
            }
            library.run(builder, "end", &[]);
        })?;
        let sites = self.sites.into_inner();
        if sites.len() > MOST_SITES {
            return Err(Unsupported::Unwatchable("more accesses than can be watched"));
        }
        Ok(Chart {
            sites,
            memories: self.memories,
            workgroup_size: size.iter().product(),
            has_atomics: self.has_atomics,
            casts_floats: self.casts_floats,
        })
    }
}
