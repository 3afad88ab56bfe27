//! Checks a descriptor against a layout and packs it into register words.
//!
//! One routine serves every tile. It is always inlined, so that with a constant layout only the
//! shifts and the checks on values unknown at compile time remain.

use super::{Axis, Descriptor, Interleave, LockUse};
use crate::tile::error::Check;
use crate::tile::layout::{AxisBits, Bits, DescriptorLayout, DmaLayout, LockBits};
use crate::tile::lock::check_lock_value;
use crate::tile::{Error, Field};

pub(super) type Registers = [u32; DescriptorLayout::MAX_WORDS];

/// `address_field` names the address in errors, and `alignment` is what it must have.
#[inline(always)]
pub(super) fn encode(
    check: Check,
    dma: &DmaLayout,
    descriptor: &Descriptor,
    address_field: Field,
    alignment: u32,
) -> Result<Registers, Error> {
    let layout = dma.descriptor;
    let mut encoder = Encoder { check, layout, descriptor, alignment, words: [0; _] };
    encoder.buffer(address_field)?;
    encoder.locks((layout.acquire, descriptor.acquire), (layout.release, descriptor.release))?;
    encoder.put(layout.valid, descriptor.valid.into());
    if let Some(next) = descriptor.next {
        check.index(Field::NextDescriptor, next, dma.descriptors)?;
        encoder.put(layout.next, next.into());
        encoder.put(layout.use_next, 1);
    }
    encoder.stream()?;
    encoder.axi()?;
    encoder.pattern()?;
    encoder.aie1_modes()?;
    Ok(encoder.words)
}

struct Encoder<'a> {
    check: Check,
    layout: &'a DescriptorLayout,
    descriptor: &'a Descriptor,
    alignment: u32,
    words: Registers,
}

impl Encoder<'_> {
    /// Stores a value that is known to fit.
    #[inline(always)]
    fn put(&mut self, bits: Bits, value: u32) {
        self.words[usize::from(bits.word) % DescriptorLayout::MAX_WORDS] |= bits.place(value);
    }

    /// Stores `value - bias`, if it fits.
    #[inline(always)]
    fn biased(&mut self, field: Field, bits: Bits, value: u64, bias: u32) -> Result<(), Error> {
        self.check.range(field, value, bias, u64::from(bits.max()) + u64::from(bias))?;
        self.put(bits, (value - u64::from(bias)) as u32);
        Ok(())
    }

    #[inline(always)]
    fn plain(&mut self, field: Field, bits: Bits, value: impl Into<u64>) -> Result<(), Error> {
        self.biased(field, bits, value.into(), 0)
    }

    #[inline(always)]
    fn minus_one(&mut self, field: Field, bits: Bits, value: impl Into<u64>) -> Result<(), Error> {
        self.biased(field, bits, value.into(), 1)
    }

    /// Stores a value in a field that not every tile has.
    #[inline(always)]
    fn optional(&mut self, field: Field, bits: Bits, value: Option<u8>) -> Result<(), Error> {
        let Some(value) = value else { return Ok(()) };
        self.check.supports(field, bits.exists())?;
        self.plain(field, bits, value)
    }

    #[inline(always)]
    fn buffer(&mut self, address_field: Field) -> Result<(), Error> {
        let (layout, length) = (self.layout, self.descriptor.length.0);
        self.check.aligned(Field::LengthBytes, length, 4)?;
        self.biased(Field::LengthWords, layout.length, length / 4, layout.length_bias)?;
        let word = self.word_address(address_field, self.descriptor.address.raw())?;
        self.put(layout.address, word as u32 & layout.address.max());
        self.put(layout.address_high, (word >> layout.address.width) as u32);
        Ok(())
    }

    /// Checks that the descriptor's length fits at `address`.
    #[inline(always)]
    fn word_address(&self, field: Field, address: u64) -> Result<u64, Error> {
        let address_space = self.layout.address_space;
        self.check.aligned(field, address, self.alignment)?;
        self.check.range(field, address, 0, address_space - 1)?;
        self.check.within(address, self.descriptor.length.0, address_space)?;
        Ok(address / 4)
    }

    #[inline(always)]
    fn locks(
        &mut self,
        acquire: (LockBits, Option<LockUse>),
        release: (LockBits, Option<LockUse>),
    ) -> Result<(), Error> {
        if let (Some(first), Some(last)) = (acquire.1, release.1)
            && acquire.0.lock == release.0.lock
            && first.lock != last.lock
        {
            core::hint::cold_path();
            let tile = self.check.0;
            return Err(Error::TwoLocks { tile, acquire: first.lock, release: last.lock });
        }
        self.lock(acquire.0, acquire.1)?;
        self.lock(release.0, release.1)
    }

    #[inline(always)]
    fn lock(&mut self, bits: LockBits, lock: Option<LockUse>) -> Result<(), Error> {
        let Some(LockUse { lock, value }) = lock else { return Ok(()) };
        self.check.index(Field::Lock, lock, self.layout.locks)?;
        check_lock_value(self.check, bits.use_value.exists(), value)?;
        self.put(bits.lock, lock.into());
        self.put(bits.enable, bits.enable.max());
        if let Some(value) = value {
            self.put(bits.use_value, bits.use_value.max());
            self.put(bits.value, value as u32 & bits.value.max());
        }
        Ok(())
    }

    #[inline(always)]
    fn stream(&mut self) -> Result<(), Error> {
        let (layout, descriptor) = (self.layout, self.descriptor);
        if let Some(header) = descriptor.packet {
            self.put(layout.packet.enable, 1);
            self.plain(Field::PacketId, layout.packet.id, header.id)?;
            self.plain(Field::PacketKind, layout.packet.kind, header.kind)?;
        }
        let (compression, no_tlast) = (descriptor.compression, descriptor.suppress_tlast);
        self.optional(Field::Compression, layout.compression, compression.then_some(1))?;
        self.optional(Field::SuppressTlast, layout.suppress_tlast, no_tlast.then_some(1))?;
        self.optional(Field::OutOfOrderId, layout.out_of_order_id, descriptor.out_of_order_id)
    }

    #[inline(always)]
    fn axi(&mut self) -> Result<(), Error> {
        let Some(axi) = self.descriptor.axi else { return Ok(()) };
        let bits = self.check.has(Field::Axi, self.layout.axi)?;
        let beats = axi.burst_beats;
        self.check.range(Field::AxiBurst, beats.into(), 4, bits.longest_burst.into())?;
        self.check.aligned(Field::AxiBurst, beats.into(), beats.next_power_of_two().into())?;
        self.put(bits.burst, beats.trailing_zeros() - 2);
        self.put(bits.secure, axi.secure.into());
        self.plain(Field::AxiSmid, bits.smid, axi.smid)?;
        self.plain(Field::AxiQos, bits.qos, axi.qos)?;
        self.plain(Field::AxiCache, bits.cache, axi.cache)
    }

    /// Written out without loops, which would keep the descriptor from folding.
    #[inline(always)]
    fn pattern(&mut self) -> Result<(), Error> {
        self.dimension(0)?;
        self.dimension(1)?;
        self.dimension(2)?;
        self.dimension(3)?;
        self.padding(0)?;
        self.padding(1)?;
        self.padding(2)?;
        let Some(iteration) = self.descriptor.iteration else { return Ok(()) };
        let bits = self.check.has(Field::Iteration, self.layout.iteration)?;
        self.minus_one(Field::IterationStride, bits.stride, iteration.stride)?;
        self.minus_one(Field::IterationWrap, bits.wrap, iteration.wrap)?;
        self.plain(Field::IterationCurrent, bits.current, iteration.current)
    }

    #[inline(always)]
    fn dimension(&mut self, n: usize) -> Result<(), Error> {
        let Some(dimension) = self.descriptor.dimensions[n] else { return Ok(()) };
        let Some(bits) = self.layout.dimensions[n] else {
            let most = self.layout.dimensions.iter().flatten().count();
            self.check.supports(Field::Strides, most != 0)?;
            return self.check.range(Field::Dimensions, n as u64 + 1, 0, most as u64);
        };
        self.minus_one(Field::Stride, bits.stride, dimension.stride)?;
        let is_outermost = self.layout.dimensions.get(n + 1).is_none_or(Option::is_none);
        let field = if is_outermost { Field::OutermostWrap } else { Field::Wrap };
        self.plain(field, bits.wrap, dimension.wrap)
    }

    #[inline(always)]
    fn padding(&mut self, n: usize) -> Result<(), Error> {
        let Some(padding) = self.descriptor.padding[n] else { return Ok(()) };
        let bits = self.check.has(Field::Padding, self.layout.padding)?[n];
        self.plain(Field::Padding, bits.before, padding.before)?;
        self.plain(Field::Padding, bits.after, padding.after)?;
        let inner = &self.descriptor.dimensions[..=n];
        match inner.iter().position(|dimension| dimension.is_none_or(|d| d.wrap == 0)) {
            Some(endless) if padding.before | padding.after != 0 => {
                Err(Error::PaddingWithoutWrap { tile: self.check.0, dimension: endless as u8 })
            }
            _ => Ok(()),
        }
    }

    /// What only AIE1 core tiles have.
    #[inline(always)]
    fn aie1_modes(&mut self) -> Result<(), Error> {
        let (layout, descriptor) = (self.layout, self.descriptor);
        if descriptor.axes.is_some() || layout.axes.is_some() {
            let [x_bits, y_bits] = self.check.has(Field::Axes, layout.axes)?;
            let [x, y] = descriptor.axes.unwrap_or(Axis::LINEAR);
            self.axis(x_bits, x)?;
            self.axis(y_bits, y)?;
        }
        if let Some(b) = descriptor.buffer_b {
            let bits = self.check.has(Field::BufferB, layout.buffer_b)?;
            self.put(bits.enable, 1);
            self.put(bits.address, self.word_address(Field::BufferB, b.address.0)? as u32);
            self.locks((bits.acquire, b.acquire), (bits.release, b.release))?;
        }
        if let Some(counter) = descriptor.fifo_counter {
            self.check.supports(Field::FifoCounter, layout.fifo_mode.exists())?;
            self.check.index(Field::FifoCounter, counter, 2)?;
            self.put(layout.fifo_mode, 2 + u32::from(counter));
        }
        if let Some(Interleave { on_b, count, current }) = descriptor.interleave {
            let bits = self.check.has(Field::Interleave, layout.interleave)?;
            self.put(bits.enable, 1);
            self.put(bits.on_b, on_b.into());
            self.minus_one(Field::InterleaveCount, bits.count, count)?;
            self.plain(Field::InterleavePointer, bits.current, current)?;
        } else if let Some(bits) = layout.interleave {
            // The hardware ignores the count here. AMD's driver leaves it at all ones.
            self.put(bits.count, bits.count.max());
        }
        Ok(())
    }

    #[inline(always)]
    fn axis(&mut self, bits: AxisBits, axis: Axis) -> Result<(), Error> {
        self.plain(Field::AxisOffset, bits.offset, axis.offset)?;
        self.minus_one(Field::AxisWrap, bits.wrap, axis.wrap)?;
        self.minus_one(Field::AxisIncrement, bits.increment, axis.increment)
    }
}
