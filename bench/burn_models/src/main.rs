//! Runs the part of a model that its argument names, and prints the mean magnitude of the result.

use std::env;

use burn::{
    module::{Module, ModuleMapper, Param},
    nn::{
        BatchNormConfig, Initializer, PaddingConfig2d,
        conv::Conv2dConfig,
        transformer::{TransformerEncoderConfig, TransformerEncoderInput},
    },
    tensor::{Device, Int, Tensor, TensorData, activation::relu, module::embedding},
};

/// Draws on the host, so that the device runs no generator, and every run has the same numbers.
struct Numbers(u64);

impl Numbers {
    fn draw(&mut self, count: usize, scale: f32) -> Vec<f32> {
        let mut next = || {
            self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            scale * ((self.0 >> 40) as f32 / (1 << 23) as f32 - 1.0)
        };
        (0..count).map(|_| next()).collect()
    }

    fn tensor<const D: usize>(&mut self, shape: [usize; D], scale: f32, device: &Device) -> Tensor<D> {
        Tensor::from_data(TensorData::new(self.draw(shape.iter().product(), scale), shape), device)
    }
}

/// Biases and the norms' parameters keep their values.
impl ModuleMapper for Numbers {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        if D == 1 {
            return param;
        }
        Param::from_tensor(self.tensor(param.lazy_shape().dims(), 0.05, &param.lazy_device()))
    }
}

/// ResNet's basic block, on one image of 56 x 56 x 64.
fn block(numbers: &mut Numbers, device: &Device) -> Vec<f32> {
    let input = numbers.tensor([1, 64, 56, 56], 1.0, device);
    let mut stage = |x| {
        let config = Conv2dConfig::new([64, 64], [3, 3]).with_padding(PaddingConfig2d::Same).with_bias(false);
        BatchNormConfig::new(64).init(device).forward(config.init(device).map(numbers).forward(x))
    };
    let hidden = relu(stage(input.clone()));
    values(relu(stage(hidden) + input))
}

/// One of BERT's layers, on 128 tokens.
fn layer(numbers: &mut Numbers, device: &Device) -> Vec<f32> {
    let config = TransformerEncoderConfig::new(768, 3072, 12, 1).with_initializer(Initializer::Zeros);
    let encoder = config.init(device).map(numbers);
    values(encoder.forward(TransformerEncoderInput::new(numbers.tensor([1, 128, 768], 1.0, device))))
}

/// Three rows of BERT's embedding.
fn lookup(numbers: &mut Numbers, device: &Device) -> Vec<f32> {
    let (words, width, rows) = (30_522, 768, [0, 1234, 30_521]);
    let table = numbers.draw(words * width, 1.0);
    let wanted: Vec<f32> = rows.iter().flat_map(|&row| &table[row as usize * width..][..width]).copied().collect();
    let table = Tensor::from_data(TensorData::new(table, [words, width]), device);
    let found = values(embedding(table, Tensor::<2, Int>::from_data([rows], device)));
    assert_eq!(found, wanted);
    found
}

fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().iter().collect()
}

fn main() {
    let part = match env::args().nth(1).as_deref() {
        Some("block") => block,
        Some("layer") => layer,
        Some("lookup") => lookup,
        _ => panic!("Name a part: block, layer or lookup."),
    };
    let result = part(&mut Numbers(1), &Device::cuda(0));
    println!("{}", result.iter().map(|&value| f64::from(value.abs())).sum::<f64>() / result.len() as f64);
}
