//! Builds the descriptor of a `bd_write` row.

use aie_hal::DeviceAddr;
use aie_hal::tile::{
    Axi, Axis, BufferB, Descriptor, Dimension, Interleave, Iteration, LockUse, Padding,
};

use super::args::{Args, Outcome, Stop};

pub(super) fn parse(args: Args<'_>, in_shim: bool) -> Outcome<Descriptor> {
    let (address, length) = (args.bytes("addr")?, args.bytes("len")?);
    let mut descriptor = match in_shim {
        true => Descriptor::external(DeviceAddr(address.0), length),
        false => Descriptor::local(address, length),
    };
    descriptor.valid = args.flag("valid")?;
    descriptor.next = args.optional_number("next_bd")?;
    descriptor.acquire = args.optional("acquire", |lock| lock_use(lock, "value"))?;
    descriptor.release = args.optional("release", |lock| lock_use(lock, "value"))?;
    descriptor.packet = args.optional("packet", Args::packet_header)?;
    descriptor.axi = args.optional("axi", |axi| {
        Ok(Axi {
            smid: axi.number("smid")?,
            burst_beats: axi.number("burst_beats")?,
            qos: axi.number("qos")?,
            cache: axi.number("cache")?,
            secure: axi.flag("secure")?,
        })
    })?;
    descriptor.dimensions = up_to(args, "dims", |dimension| {
        Ok(Dimension { stride: dimension.number("stride")?, wrap: dimension.number("wrap")? })
    })?;
    descriptor.iteration = args.optional("iteration", |iteration| {
        Ok(Iteration {
            stride: iteration.number("stride")?,
            wrap: iteration.number("wrap")?,
            current: iteration.number("current")?,
        })
    })?;
    descriptor.padding = up_to(args, "pad", |pad| {
        Ok(Padding { before: pad.number("before")?, after: pad.number("after")? })
    })?;
    descriptor.compression = args.flag("compression")?;
    descriptor.out_of_order_id = args.optional_number("out_of_order_id")?;
    descriptor.suppress_tlast = args.flag("suppress_tlast")?;
    descriptor.axes = args.optional("x", |x| Ok([axis(x)?, axis(Args(&args.0["y"]))?]))?;
    descriptor.buffer_b = args.optional("buffer_b", |b| {
        Ok(BufferB {
            address: b.bytes("addr")?,
            acquire: Some(lock_use(b, "acquire_value")?),
            release: Some(lock_use(b, "release_value")?),
        })
    })?;
    descriptor.fifo_counter = args.optional_number("fifo_counter")?;
    descriptor.interleave = args.optional("interleave", |interleave| {
        Ok(Interleave {
            on_b: interleave.choice("buffer", &[("a", false), ("b", true)])?,
            count: interleave.number("count")?,
            current: interleave.number("current")?,
        })
    })?;
    Ok(descriptor)
}

fn lock_use(args: Args<'_>, value_key: &str) -> Outcome<LockUse> {
    Ok(LockUse { lock: args.number("lock")?, value: args.optional_number(value_key)? })
}

fn axis(args: Args<'_>) -> Outcome<Axis> {
    let (offset, wrap) = (args.number("offset")?, args.number("wrap")?);
    Ok(Axis { offset, wrap, increment: args.number("incr")? })
}

fn up_to<T: Copy, const N: usize>(
    args: Args<'_>,
    key: &str,
    convert: impl Fn(Args<'_>) -> Outcome<T>,
) -> Outcome<[Option<T>; N]> {
    let mut items = [None; N];
    for (n, item) in args.list(key)?.iter().enumerate() {
        let place = items.get_mut(n).ok_or_else(|| Stop::Refused(format!("over {N} `{key}`")))?;
        *place = Some(convert(Args(item))?);
    }
    Ok(items)
}
