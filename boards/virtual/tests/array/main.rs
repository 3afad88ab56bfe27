//! The array model, driven through the HAL's tile drivers and through raw registers.

mod aie2;
mod blocks;
mod cores;
mod dma;
mod npu;
mod random;
mod reference;
mod rig;
mod switch;
mod timing;
