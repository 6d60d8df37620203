//! Trains a classifier on Burn's CUDA device. The patch in Cargo.toml makes that device a cubekiln service, and the one
//! in gpu/Cargo.toml keeps the GPU and makes cubekiln its compiler.
//!
//! It fails unless the first step matches Burn's CPU back end and the loss falls.

use burn::{
    module::{Module, ModuleVisitor, Param},
    nn::{Linear, LinearConfig, loss::CrossEntropyLossConfig},
    optim::{GradientsParams, SgdConfig},
    tensor::{Device, Int, Tensor, TensorData, activation::relu},
};

const POINTS: usize = 64;
const HIDDEN: usize = 32;
const STEPS: usize = 30;
const LEARNING_RATE: f64 = 0.5;
/// From sm_80 on Burn multiplies f32 matrices as tf32, which keeps about three digits of a step of 0.05.
const TOLERANCE: f32 = 1e-4;

#[derive(Module, Debug)]
struct Classifier {
    hidden: Linear,
    output: Linear,
}

impl Classifier {
    fn new(device: &Device) -> Self {
        Self { hidden: LinearConfig::new(2, HIDDEN).init(device), output: LinearConfig::new(HIDDEN, 2).init(device) }
    }

    fn forward(&self, points: Tensor<2>) -> Tensor<2> {
        self.output.forward(relu(self.hidden.forward(points)))
    }

    fn weights(&self) -> Vec<f32> {
        let mut weights = Weights(Vec::new());
        self.visit(&mut weights);
        weights.0
    }
}

struct Weights(Vec<f32>);

impl ModuleVisitor for Weights {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.0.extend(param.val().into_data().iter::<f32>());
    }
}

/// Points on two rings, which no line separates, and the ring of each.
fn rings(device: &Device) -> (Tensor<2>, Tensor<1, Int>) {
    let labels: Vec<i32> = (0..POINTS as i32).map(|index| index % 2).collect();
    let points = labels.iter().enumerate().flat_map(|(index, &ring)| {
        let (radius, angle) = (0.5 + ring as f32, index as f32);
        [radius * angle.cos(), radius * angle.sin()]
    });
    let points = TensorData::new(points.collect::<Vec<_>>(), [POINTS, 2]);
    (Tensor::from_data(points, device), Tensor::from_data(TensorData::new(labels, [POINTS]), device))
}

/// The model after one step of gradient descent, and its loss before.
fn step(model: Classifier, device: &Device) -> (Classifier, f32) {
    let (points, labels) = rings(device);
    let loss = CrossEntropyLossConfig::new().init(device).forward(model.forward(points), labels);
    let gradients = GradientsParams::from_grads(loss.backward(), &model);
    (SgdConfig::new().init().step(LEARNING_RATE, model, gradients), loss.into_scalar())
}

fn largest_difference(ours: &[f32], theirs: &[f32]) -> f32 {
    assert_eq!(ours.len(), theirs.len());
    // Unlike `f32::max`, this order keeps a NaN.
    ours.iter().zip(theirs).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap_or_default()
}

fn main() {
    let (cpu, cuda) = (Device::flex().autodiff(), Device::cuda(0).autodiff());
    cpu.seed(1);
    let start = Classifier::new(&cpu);
    // Reading the weights draws them, so that both devices get the same.
    let start_weights = start.weights();

    let (mut model, first_loss) = step(start.clone().fork(&cuda), &cuda);
    let (expected, expected_loss) = step(start, &cpu);
    let moved = largest_difference(&model.weights(), &start_weights);
    let error = largest_difference(&model.weights(), &expected.weights());
    println!("step  1: loss {first_loss:.7}, and {expected_loss:.7} on the CPU");
    println!("         weights moved by up to {moved:.1e}, and are within {error:.1e} of the CPU's");
    assert!((first_loss - expected_loss).abs() < TOLERANCE && error < TOLERANCE, "the first step is not the CPU's");

    let mut loss = first_loss;
    for number in 2..=STEPS {
        (model, loss) = step(model, &cuda);
        println!("step {number:2}: loss {loss:.7}");
    }
    assert!(loss < first_loss / 2.0, "the loss did not halve");
}
