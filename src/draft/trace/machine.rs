//! Runs one invocation. Where a branch depends on data, it takes both arms and joins what they leave.

use std::cell::RefCell;
use std::mem::take;

use naga::valid::{FunctionInfo, ModuleInfo};
use naga::{
    AtomicFunction, Block, Expression, Function, Handle, Module, ScalarKind, Statement, SwitchCase, SwitchValue,
};

use super::Storage;
use super::footprint::Trace;
use super::number::Number;
use super::value::Value;

/// A loop that data may end is left after this many rounds.
const MOST_DOUBTFUL_ROUNDS: usize = 2048;

type Cells = Vec<Value>;

pub(super) struct Machine<'a> {
    pub module: &'a Module,
    pub info: &'a ModuleInfo,
    pub slots: &'a [Storage],
    pub constants: Vec<Value>,
    /// A pointer to each global variable.
    pub globals: Vec<Value>,
    /// The uniform, private and local variables.
    pub cells: Cells,
    /// All that was stored to each workgroup variable.
    pub shared: Vec<Option<Number>>,
    pub trace: RefCell<Trace>,
    pub invocation: u32,
    /// Whether the invocation gets here whatever the data.
    pub is_sure: bool,
    /// The steps that are left.
    pub fuel: u64,
}

pub(super) struct Frame<'a> {
    pub function: &'a Function,
    pub info: &'a FunctionInfo,
    pub arguments: Vec<Value>,
    pub values: Vec<Option<Value>>,
    pub first_cell: usize,
    /// The states in which control has left by `break`, `continue` and `return`.
    broke: Option<Cells>,
    continued: Option<Cells>,
    returned: Option<Cells>,
    result: Option<Value>,
}

fn merge(into: &mut Option<Cells>, cells: Cells) {
    match into {
        Some(known) => known.iter_mut().zip(&cells).for_each(|(known, cell)| *known = known.join(cell)),
        None => *into = Some(cells),
    }
}

/// The methods that run statements return whether control reaches what follows them.
impl<'a> Machine<'a> {
    pub fn call(&mut self, function: &'a Function, info: &'a FunctionInfo, arguments: Vec<Value>) -> Option<Value> {
        let (first_cell, was_sure) = (self.cells.len(), self.is_sure);
        let values = vec![None; function.expressions.len()];
        self.fuel = self.fuel.saturating_sub(1 + values.len() as u64 / 16);
        let mut frame = Frame {
            function,
            info,
            arguments,
            values,
            first_cell,
            broke: None,
            continued: None,
            returned: None,
            result: None,
        };
        for (_, local) in function.local_variables.iter() {
            let value = local.init.map_or_else(|| Value::zero(self.module, local.ty), |init| self.get(&frame, init));
            self.cells.push(value);
        }
        let goes_on = self.block(&mut frame, &function.body);
        self.rejoin(goes_on, frame.returned);
        self.cells.truncate(first_cell);
        self.is_sure = was_sure;
        frame.result
    }

    fn rejoin(&mut self, goes_on: bool, mut other: Option<Cells>) -> bool {
        if goes_on {
            merge(&mut other, take(&mut self.cells));
        }
        other.map(|cells| self.cells = cells).is_some()
    }

    fn block(&mut self, frame: &mut Frame<'a>, block: &'a Block) -> bool {
        block.iter().all(|statement| self.fuel > 0 && self.statement(frame, statement))
    }

    fn statement(&mut self, frame: &mut Frame<'a>, statement: &'a Statement) -> bool {
        self.fuel -= 1;
        let (result, value) = match *statement {
            Statement::Emit(ref range) => {
                for handle in range.clone() {
                    frame.values[handle.index()] = Some(self.evaluate(frame, handle));
                    self.fuel = self.fuel.saturating_sub(1);
                }
                return true;
            }
            Statement::Block(ref block) => return self.block(frame, block),
            Statement::If { condition, ref accept, ref reject } => {
                return match self.get(frame, condition).number().known() {
                    Some(holds) => self.block(frame, if holds != 0.0 { accept } else { reject }),
                    None => self.any_of(frame, 2, |this, frame, arm| this.block(frame, [accept, reject][arm])),
                };
            }
            Statement::Switch { selector, ref cases } => return self.switch(frame, selector, cases),
            Statement::Loop { ref body, ref continuing, break_if } => {
                return self.repeat(frame, body, continuing, break_if);
            }
            Statement::Break => return self.leave(&mut frame.broke),
            Statement::Continue => return self.leave(&mut frame.continued),
            Statement::Return { value } => {
                let value = value.map(|value| self.get(frame, value));
                frame.result = frame.result.take().into_iter().chain(value).reduce(|a, b| a.join(&b));
                return self.leave(&mut frame.returned);
            }
            Statement::Store { pointer, value } => {
                self.store(frame, pointer, self.get(frame, value));
                return true;
            }
            Statement::Atomic { pointer, ref fun, value, result } => {
                let old = self.load(frame, pointer).number();
                self.store(frame, pointer, self.get(frame, value));
                let old = Value::Number(Number::unknown(old.kind, old.sources));
                let exchanged = Value::Number(Number::exact(ScalarKind::Bool, 1.0));
                let compares = matches!(fun, AtomicFunction::Exchange { compare: Some(_) });
                (result, Some(if compares { Value::parts([old, exchanged]) } else { old }))
            }
            Statement::Call { function, ref arguments, result } => {
                let arguments = arguments.iter().map(|&argument| self.get(frame, argument)).collect();
                (result, self.call(&self.module.functions[function], &self.info[function], arguments))
            }
            Statement::WorkGroupUniformLoad { pointer, result } => (Some(result), Some(self.load(frame, pointer))),
            Statement::SubgroupGather { argument, result, .. }
            | Statement::SubgroupCollectiveOperation { argument, result, .. } => {
                let own = self.get(frame, argument).number();
                (Some(result), Some(Value::Number(Number::unknown(own.kind, own.sources))))
            }
            Statement::SubgroupBallot { result, .. } => {
                (Some(result), Some(Value::Number(Number::unknown(ScalarKind::Uint, 0))))
            }
            Statement::ControlBarrier(barrier) if barrier.contains(naga::Barrier::STORAGE) => {
                let barriers = &mut self.trace.get_mut().barriers;
                *barriers = barriers.saturating_add(1);
                return true;
            }
            _ => return true,
        };
        if let Some(result) = result {
            frame.values[result.index()] = value;
        }
        true
    }

    fn leave(&mut self, exit: &mut Option<Cells>) -> bool {
        merge(exit, take(&mut self.cells));
        false
    }

    fn any_of(
        &mut self,
        frame: &mut Frame<'a>,
        arms: usize,
        run: impl Fn(&mut Self, &mut Frame<'a>, usize) -> bool,
    ) -> bool {
        let (before, was_sure, mut after, mut all_go_on) = (take(&mut self.cells), self.is_sure, None, true);
        for arm in 0..arms {
            (self.cells, self.is_sure) = (before.clone(), false);
            self.fuel = self.fuel.saturating_sub(before.len() as u64);
            match run(self, frame, arm) {
                true => merge(&mut after, take(&mut self.cells)),
                false => all_go_on = false,
            }
        }
        self.is_sure = was_sure && all_go_on;
        self.rejoin(false, after)
    }

    fn switch(&mut self, frame: &mut Frame<'a>, selector: Handle<Expression>, cases: &'a [SwitchCase]) -> bool {
        let from = |this: &mut Self, frame: &mut Frame<'a>, first: usize| {
            let count = cases[first..].iter().take_while(|case| case.fall_through).count() + 1;
            cases[first..].iter().take(count).all(|case| this.block(frame, &case.body))
        };
        let value_of = |case: &SwitchCase| match case.value {
            SwitchValue::I32(value) => Some(f64::from(value)),
            SwitchValue::U32(value) => Some(f64::from(value)),
            SwitchValue::Default => None,
        };
        let find = |value| cases.iter().position(|case| value_of(case) == value);
        let outer = frame.broke.take();
        let goes_on = match self.get(frame, selector).number().known() {
            Some(value) => find(Some(value)).or(find(None)).is_none_or(|first| from(self, frame, first)),
            None => self.any_of(frame, cases.len(), from),
        };
        self.rejoin(goes_on, std::mem::replace(&mut frame.broke, outer))
    }

    fn repeat(
        &mut self,
        frame: &mut Frame<'a>,
        body: &'a Block,
        continuing: &'a Block,
        break_if: Option<Handle<Expression>>,
    ) -> bool {
        let (outer, was_sure) = ((frame.broke.take(), frame.continued.take()), self.is_sure);
        let (mut doubtful_rounds, mut previous) = (0, None);
        while self.fuel > 0 {
            self.fuel -= 1;
            let goes_on = self.block(frame, body);
            if !(self.rejoin(goes_on, frame.continued.take()) && self.block(frame, continuing)) {
                break;
            }
            let ends = break_if.map_or(Some(0.0), |ends| self.get(frame, ends).number().known());
            if ends != Some(0.0) {
                merge(&mut frame.broke, self.cells.clone());
            }
            if frame.broke.is_some() || frame.returned.is_some() {
                doubtful_rounds += 1;
                if ends == Some(1.0) || doubtful_rounds > MOST_DOUBTFUL_ROUNDS || previous.as_ref() == Some(&self.cells)
                {
                    break;
                }
                previous = Some(self.cells.clone());
            }
        }
        self.is_sure = was_sure && frame.returned.is_none();
        let broke = frame.broke.take();
        (frame.broke, frame.continued) = outer;
        self.rejoin(false, broke)
    }
}
