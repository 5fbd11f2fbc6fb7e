//! Ops that burn recomputes for backward.

use burn::backend::Autodiff;
use burn::backend::autodiff::NodeId;
use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::retro_forward::RetroForward;
use burn::backend::autodiff::checkpoint::state::BackwardStates;
use burn::backend::autodiff::checkpoint::strategy::BalancedCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops};
use burn::backend::tensor::FloatTensor;
use burn::tensor::{GradientCheckpointingStrategy, Tensor};
use burn_cubecl::Cube;
use gradprobe::{Check, CheckReport, Input, Outcome};

fn times(tensor: FloatTensor<Cube>, factor: f32) -> FloatTensor<Cube> {
    (Tensor::<1>::from_primitive::<Cube>(tensor) * factor).try_into_primitive::<Cube>().unwrap()
}

#[derive(Debug)]
struct Recompute(NodeId, f32);

impl RetroForward for Recompute {
    fn forward(&self, states: &mut BackwardStates, output: NodeId) {
        let x = states.get_state(&self.0);
        states.save(output, times(x, self.1));
    }
}

#[derive(Debug)]
struct Pullback(f32);

impl Backward<Cube, 1> for Pullback {
    type State = ();

    fn backward(self, ops: Ops<(), 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        let gradient = times(grads.consume::<Cube>(&ops.node), self.0);
        grads.register::<Cube>(ops.parents[0].as_ref().unwrap().id, gradient);
    }
}

/// Of `2x`, which under checkpointing is recomputed and pulled back with these factors.
fn report(recomputed: f32, pulled: f32) -> CheckReport {
    let double = move |x: Tensor<1>| {
        if x.gradient_checkpointing_strategy() != Some(GradientCheckpointingStrategy::Balanced) {
            return x * 2.0;
        }
        let x = x.try_into_primitive::<Autodiff<Cube, BalancedCheckpointing>>().unwrap();
        let op = Pullback(pulled).prepare::<BalancedCheckpointing>([x.node()]).memory_bound();
        let op = op.retro_forward(Recompute(x.id(), recomputed)).parents([&x]);
        Tensor::from_primitive::<Autodiff<Cube, BalancedCheckpointing>>(op.stateless(times(x.into_primitive(), 2.0)))
    };
    let check = Check::burn("double", move |x: Tensor<1>| -> Tensor<1> { double(x) }).input(Input::normal([9]));
    check.clone().run().unwrap().assert_ok();
    check.checkpointing().run().unwrap()
}

#[test]
fn an_op_that_is_recomputed_rightly_is_ok() {
    report(2.0, 2.0).assert_ok();
}

#[test]
fn a_wrong_recomputation_and_a_wrong_gradient_are_faults() {
    for (report, words) in
        [(report(3.0, 2.0), "recomputing the op changes y"), (report(2.0, 3.0), "checkpointing, grad(x)")]
    {
        assert_eq!(report.outcome(), Outcome::Fault, "{report}");
        assert!(report.cases[0].finding("graph").unwrap().message.contains(words), "{report}");
    }
}
