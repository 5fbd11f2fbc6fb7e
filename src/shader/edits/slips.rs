//! Edits that change or drop something that is written.

use std::ops::Range;

use super::draft::{Draft, MIX_UP, MOST_LITERALS, OMISSION, REWRITE, SLIP, SURPLUS};
use super::edit::{Action, Change, Other, Site};
use super::expression::{ATOM, Form, Node, PRODUCT, SUM, is_comparison, precedence_of};
use super::outline::{Role, Statement};
use super::spots::{Spot, bracketed, operand_needs};
use super::types::{Numbers, Scalar, Type};

/// Operators that are taken for each other, the nearest first.
const KIN: [(&str, &[&str]); 17] = [
    ("+", &["*"]),
    ("-", &["/"]),
    ("*", &["/", "+", "%"]),
    ("/", &["*", "%", "-"]),
    ("%", &["/", "*"]),
    ("<", &["<=", ">", ">="]),
    ("<=", &["<", ">=", ">"]),
    (">", &[">=", "<", "<="]),
    (">=", &[">", "<=", "<"]),
    ("==", &["!=", "<=", ">="]),
    ("!=", &["==", "<", ">"]),
    ("&&", &["||"]),
    ("||", &["&&"]),
    ("<<", &[">>"]),
    (">>", &["<<"]),
    ("&", &["|"]),
    ("|", &["&"]),
];

const KIN_BUILTINS: [&[&str]; 9] = [
    &["min", "max"],
    &["sin", "cos", "tan"],
    &["sinh", "cosh", "tanh"],
    &["exp", "exp2", "log", "log2"],
    &["sqrt", "inverseSqrt", "inversesqrt"],
    &["floor", "ceil", "round", "trunc"],
    &["abs", "sign"],
    &["asin", "acos", "atan"],
    &["all", "any"],
];

impl<'a> Draft<'a> {
    fn unwrap(&mut self, spot: &Spot, part: &Node, cost: f64) {
        if part.ty == spot.node.ty {
            self.rewrite(spot, self.source(part).into(), part.precedence(), cost);
        }
    }

    fn swap(&mut self, spot: &Spot, first: &Node, second: &Node) {
        let are_alike = |(a, b): (Numbers, Numbers)| {
            (a.width == b.width || matches!(spot.node.form, Form::Binary(..)))
                && (a.scalar.converts_to(b.scalar) || b.scalar.converts_to(a.scalar))
        };
        if first.ty.numbers().zip(second.ty.numbers()).is_some_and(are_alike) {
            let need = if matches!(spot.node.form, Form::Binary(..)) { spot.node.precedence() + 1 } else { 0 };
            let [a, b] = [first, second].map(|part| bracketed(self.source(part), part.precedence(), need));
            let text = self.with(spot.node, &[(&first.range, &b), (&second.range, &a)]);
            self.rewrite(spot, text, spot.node.precedence(), MIX_UP - SLIP / 4.0);
        }
    }

    /// Edits that keep what the spot is made of.
    pub fn restructure(&mut self, spot: &Spot) {
        let node = spot.node;
        match (&node.form, &node.parts[..]) {
            (Form::Binary(operator, place), [left, right]) => {
                self.restructure_binary(spot, operator, place, [left, right])
            }
            (Form::Unary("-"), [inner]) => {
                self.through(spot, node, (Action::SubtractFrom, 0.0), self.source(inner).into(), SLIP)
            }
            (Form::Unary("!"), [inner]) => self.unwrap(spot, inner, SLIP),
            (Form::Choice, [_, accept, reject]) => self.swap(spot, accept, reject),
            (Form::Index, [inner, second]) if inner.form == Form::Index => self.swap(spot, &inner.parts[1], second),
            (Form::Call(name), parts) => {
                for (at, part) in parts.iter().enumerate() {
                    self.unwrap(spot, part, MIX_UP);
                    if !["min", "max", "dot"].contains(&name.as_str()) {
                        parts[at + 1..].iter().for_each(|later| self.swap(spot, part, later));
                    }
                }
                for other in self.kin_functions(name) {
                    // If the forward's function mends it, the slip is likelier within backward's copy of that.
                    let mut functions = self.editor.outline.functions.iter().enumerate();
                    let is_forwards =
                        functions.any(|(at, function)| function.name == other && !self.editor.edited.contains(&at));
                    self.rewrite(
                        spot,
                        self.source(node).replacen(name, other, 1),
                        ATOM,
                        if is_forwards { OMISSION + 2.0 * SLIP } else { SURPLUS },
                    );
                }
            }
            _ => {}
        }
    }

    fn kin_functions(&self, name: &str) -> Vec<&'a str> {
        let outline = self.editor.outline;
        let Some(own) = outline.function_named(name) else {
            let foreign = outline.dialect.either("inversesqrt", "inverseSqrt");
            let kin = KIN_BUILTINS.iter().filter(|kin| kin.contains(&name)).flat_map(|kin| kin.iter().copied());
            return kin.filter(|other| ![name, foreign].contains(other)).collect();
        };
        let kin = outline.functions.iter().filter(|other| {
            let call = Node { form: Form::Call(other.name.clone()), range: 0..0, parts: Vec::new(), ty: Type::Unknown };
            other.result == own.result
                && other.parameters.iter().map(|own| &own.ty).eq(own.parameters.iter().map(|own| &own.ty))
                && other.name != name
                && self.editor.can_call(self.statement, &other.name)
                && outline.is_pure(&call)
        });
        kin.map(|other| other.name.as_str()).collect()
    }

    fn restructure_binary(&mut self, spot: &Spot, operator: &str, place: &Range<usize>, [left, right]: [&Node; 2]) {
        let (node, is_float) = (spot.node, spot.ty.scalar.is_float());
        let inverse = match operator {
            "+" => Some(("-", (Action::SubtractFrom, 0.0))),
            "-" => Some(("+", (Action::SubtractFrom, 0.0))),
            "*" if is_float => Some(("/", (Action::DivideInto, 1.0))),
            "/" if is_float => Some(("*", (Action::DivideInto, 1.0))),
            _ => None,
        };
        if let Some((other, action)) = inverse {
            // Beside a number in an index, the number is the likelier slip.
            let cost = if !is_float && right.is_literal() { SURPLUS + SLIP / 4.0 } else { SLIP };
            self.through(spot, right, action, self.with(node, &[(place, other)]), cost);
        }
        let kin = KIN.iter().filter(|(own, _)| *own == operator).flat_map(|(_, kin)| kin.iter().enumerate());
        for (rank, &other) in
            kin.filter(|(_, other)| !(is_float && **other == "%") && inverse.is_none_or(|(done, _)| done != **other))
        {
            let [a, b] = [(left, 0), (right, 1)]
                .map(|(part, at)| bracketed(self.source(part), part.precedence(), operand_needs(other)[at]));
            let cost = if rank == 0 && inverse.is_none() {
                SLIP
            } else if is_float {
                OMISSION
            } else {
                MIX_UP
            };
            self.rewrite(spot, format!("{a} {other} {b}"), precedence_of(other), cost);
        }
        match operator {
            "+" | "-" | "*" | "/" => {
                let neutral = (Action::Replace, if precedence_of(operator) == SUM { 0.0 } else { 1.0 });
                self.through(spot, right, neutral, self.source(left).into(), SURPLUS);
                if ["+", "*"].contains(&operator) {
                    self.through(spot, left, neutral, self.source(right).into(), SURPLUS);
                }
            }
            _ if is_comparison(operator) => {}
            _ => [left, right].into_iter().for_each(|part| self.unwrap(spot, part, SURPLUS)),
        }
        if operator == "/" || operator == "-" && is_float {
            self.swap(spot, left, right);
        }
        if operator == "+" && spot.ty.scalar.is_int() && spot.ty.width == 1 {
            self.transpose(spot, left, right);
            self.transpose(spot, right, left);
        }
    }

    /// `row * stride + column` as `column * stride + row`, with any stride.
    fn transpose(&mut self, spot: &Spot, product: &Node, column: &Node) {
        let (Form::Binary("*", _), [row, _]) = (&product.form, &product.parts[..]) else { return };
        let [row, column] = [row, column].map(|part| bracketed(self.source(part), part.precedence(), PRODUCT));
        let strides = self.values.iter().filter(|value| value.is_plain && value.ty == spot.ty);
        for text in strides.map(|stride| format!("{column} * {} + {row}", stride.text)).collect::<Vec<_>>() {
            self.rewrite(spot, text, SUM, REWRITE + SLIP / 2.0);
        }
    }

    /// Edits that put something else in the spot's place.
    pub fn substitute(&mut self, spot: &Spot) {
        let (node, editor) = (spot.node, self.editor);
        match (&node.form, &node.parts[..]) {
            (&Form::Number(old), _) => self.renumber(spot, old),
            (Form::Member(lanes), [base]) if base.ty.numbers().is_some() => {
                let all = &(if lanes.contains(['r', 'g', 'b', 'a']) { "rgba" } else { "xyzw" })
                    [..base.ty.numbers().map_or(0, |ty| ty.width.min(4))];
                let others = if lanes.len() == 1 {
                    all.chars().map(String::from).collect()
                } else {
                    vec![lanes.chars().rev().collect()]
                };
                for other in others {
                    self.rewrite(spot, format!("{}.{other}", self.source(base)), ATOM, SLIP);
                }
            }
            (Form::Index, [base, _]) if base.form == Form::Name => {
                for name in
                    editor.outline.globals.keys().filter(|name| editor.visible(self.statement, name) == Some(&base.ty))
                {
                    self.rewrite(spot, self.with(node, &[(&base.range, name)]), ATOM, MIX_UP);
                }
            }
            _ => {}
        }
        let is_plain = matches!(node.form, Form::Name | Form::Member(_) | Form::Number(_));
        let values = std::mem::take(&mut self.values);
        for value in
            values.iter().filter(|value| value.ty.width == spot.ty.width && value.ty.scalar.converts_to(spot.ty.scalar))
        {
            let cost = match (is_plain, value.is_plain) {
                _ if value.ty.scalar.is_int() != spot.ty.scalar.is_int() => continue,
                (true, true) => MIX_UP + if node.is_literal() { SLIP / 2.0 } else { 0.0 },
                _ => OMISSION + SLIP / 2.0,
            };
            self.with_value(spot, Action::Replace, value, cost.max(SLIP - value.cost));
        }
        self.values = values;
    }

    fn renumber(&mut self, spot: &Spot, old: f64) {
        let is_float = spot.ty.scalar.is_float();
        let near =
            if is_float { [0.0, 1.0, old / 2.0, old * 2.0] } else { [old - 1.0, old + 1.0, old / 2.0, old * 2.0] };
        let known = self.editor.literals.iter().filter(|(scalar, _)| scalar.is_float() == is_float).take(MOST_LITERALS);
        let others = known.map(|&(_, value)| value).chain([0.0, 1.0, 2.0, 0.5, old - 1.0, old + 1.0]);
        // A count that is off by one is the commonest slip, unless the mended one would do nothing.
        let neutral = spot.around.parent.and_then(|parent| match parent.form {
            Form::Binary("+" | "-", _) => Some(0.0),
            Form::Binary("*" | "/", _) => Some(1.0),
            _ => None,
        });
        let cost = |near: f64| match near {
            _ if Some(near) == neutral => MIX_UP,
            _ if !is_float && (near - old).abs() == 1.0 => 0.9 * SLIP,
            _ => SURPLUS - SLIP / 4.0,
        };
        for (number, cost) in near.into_iter().map(|near| (near, cost(near))).chain(others.map(|other| (other, MIX_UP)))
        {
            // The number travels as an f32.
            if number != old
                && number >= 0.0
                && (is_float || number.fract() == 0.0 && f64::from(number as f32) == number)
            {
                self.with_number(spot, Action::Replace, number, cost);
            }
        }
    }

    /// Another operator in an assignment.
    pub fn reassign(&mut self, spots: &[Spot]) {
        let (Statement { role: Role::Assignment(place), roots, .. }, outline) = (self.statement, self.editor.outline)
        else {
            return;
        };
        let [target, value] = &roots[..] else { return };
        let Some(ty) = target.ty.numbers().filter(|ty| ty.scalar != Scalar::Bool && outline.is_pure(target)) else {
            return;
        };
        let Some(spot) =
            spots.iter().find(|spot| spot.around.parent.is_none() && spot.node.range.start >= value.range.start)
        else {
            return;
        };
        let (site, old) =
            (Site::Value(spot.node.range.clone(), spot.ty), Other::Expression(self.source(target).into(), ty));
        let mut variants = match outline.source(place) {
            "=" if spot.ty == ty => [("+=", Action::Add), ("-=", Action::SubtractFrom), ("*=", Action::Multiply)]
                .map(|(operator, action)| (operator, site.clone(), action, old.clone()))
                .to_vec(),
            "+=" => vec![("-=", site, Action::SubtractFrom, Other::Number(0.0))],
            "-=" => vec![("+=", site, Action::SubtractFrom, Other::Number(0.0))],
            "*=" if ty.scalar.is_float() => vec![("/=", site, Action::DivideInto, Other::Number(1.0))],
            "/=" if ty.scalar.is_float() => vec![("*=", site, Action::DivideInto, Other::Number(1.0))],
            _ => Vec::new(),
        };
        if outline.source(place) == "+=" && self.statement.stands_alone {
            variants.push(("=", Site::Reset, Action::Replace, Other::Number(1.0)));
        }
        for (operator, site, action, other) in variants {
            let range = target.range.start..place.end;
            let text = format!("{}{operator}", &outline.code[range.start..place.start]);
            self.record(site, action, other, Change { range, text }, SLIP);
        }
    }
}
