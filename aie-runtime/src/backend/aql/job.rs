//! A job's transfers: by the firmware where that is safe, and else fed by the host.
//!
//! The host feeds the shims itself when:
//!
//! - the firmware cannot cancel, so that a stuck ND_MEMCPY would stop the board;
//! - the job has too many packets for a ring, where a long transfer would block the rest;
//! - its channels must start or be handed on one by one, which one signal cannot tell;
//! - the ring is full behind something that may never end without it.

use std::sync::Arc;

use aie_hal::aql::Status;
use aie_hal::aql::command::{
    Channel, CheckGuards, Command, Features, Guard, NdMemcpy, StopChannel,
};
use aie_hal::mem::Pool as _;
use aie_hal::pattern::Pattern;
use aie_hal::{Bytes, Direction, HostAddr};
use aie_program::internal::{Config, GUARD_WORD};

use super::Aql;
use super::feed::{Feed, Users};
use super::packets::Packets;
use crate::backend::guards::{check_guards, guard_offset};
use crate::backend::{Backend, ChannelReport, Context, Hold, JobSpec, Report, Step, Stopped, Work};
use crate::error::Result;
use crate::memory::Scratch;

/// The most packets that the firmware gets for one job.
const MAX_PACKETS: u64 = 48;

/// The job's transfers on one channel, in order.
struct Share {
    channel: Channel,
    transfers: Vec<(HostAddr, Pattern)>,
    hold: Option<Hold>,
}

enum Route {
    Undecided,
    Firmware,
    /// The feeds that are not finished.
    Host(Vec<Feed>),
}

pub(super) struct Job {
    device: Arc<Aql>,
    queue: usize,
    shares: Vec<Share>,
    /// Unless the host has to feed it.
    packets: Option<Packets>,
    /// Its first column, if it needs no later job.
    owner: Option<u8>,
    /// Its place in line on its channels.
    ticket: u64,
    /// Whether a job just before it there may need one of its other channels to go first.
    may_be_needed: bool,
    route: Route,
    /// The design, if it has guarded stacks and this job receives from it.
    guarded: Option<Arc<Config>>,
    _guard_table: Option<Scratch<u64>>,
}

impl Job {
    pub(super) fn new(device: Arc<Aql>, spec: JobSpec<'_>) -> Result<Self> {
        let JobSpec { queue, design, transfers, holds, .. } = spec;
        let (mut shares, mut count) = (Vec::<Share>::new(), 0u64);
        for transfer in transfers {
            let pattern = transfer.order.pattern()?;
            count = count.saturating_add(pattern.packets()?.remaining());
            let (channel, place) = (transfer.channel, transfer.memory.view().address());
            let known = shares.iter().position(|share| share.channel == channel);
            let index = known.unwrap_or_else(|| {
                shares.push(Share { channel, transfers: Vec::new(), hold: None });
                shares.len() - 1
            });
            shares[index].transfers.push((place, pattern.into_owned()));
        }
        let receives = shares.iter().any(|share| share.channel.direction == Direction::S2mm);
        let guarded = design.filter(|it| receives && it.guarded_stacks().next().is_some()).cloned();
        let by_firmware = device.info.can_cancel
            && count <= MAX_PACKETS
            && holds.is_empty()
            && !spec.is_staggered
            && (guarded.is_none() || device.has(Features::CHECK_GUARDS));
        for (channel, hold) in holds {
            if let Some(share) = shares.iter_mut().find(|share| share.channel == channel) {
                share.hold = Some(hold);
            }
        }

        let first = shares.iter().map(|share| share.channel.col.0).min();
        let owner = design.map(|it| it.columns.start).or(first).filter(|_| spec.is_self_contained);
        let (mut packets, mut guard_table) = (None, None);
        if by_firmware {
            let mut list = Vec::with_capacity(count as usize + 1);
            for transfer in transfers {
                let (channel, base) = (transfer.channel, transfer.memory.view().address());
                list.extend(transfer.order.pattern()?.packets()?.map(|(start, shape)| {
                    NdMemcpy { channel, buffer: HostAddr(base.0 + start.0), shape }.packet()
                }));
            }
            if let Some(design) = &guarded {
                let (table, count) = table_of_guards(&device, design)?;
                list.push(CheckGuards { table: table.host_address(), count }.packet());
                guard_table = Some(table);
            }
            packets = Some(Packets::new(device.clone(), queue, list, owner));
        }
        let mut channels = device.channels.lock();
        let (ticket, mut may_be_needed) = (channels.take_ticket(), false);
        for share in &shares {
            let line = &mut channels.users(share.channel).line;
            may_be_needed |=
                line.last_key_value().is_some_and(|(_, is_self_contained)| !is_self_contained);
            line.insert(ticket, spec.is_self_contained);
        }
        drop(channels);
        let route = Route::Undecided;
        Ok(Self {
            device,
            queue,
            shares,
            packets,
            owner,
            ticket,
            may_be_needed,
            route,
            guarded,
            _guard_table: guard_table,
        })
    }

    fn count_channels(&self, is_counted: impl Fn(&Users) -> bool) -> usize {
        let mut channels = self.device.channels.lock();
        self.shares.iter().filter(|share| is_counted(channels.users(share.channel))).count()
    }

    fn start(&mut self, context: &Context<'_>) -> Result<Step> {
        // Only one queue keeps a channel's packets in order.
        let can_follow = |users: &Users| {
            users.is_next(self.ticket) && (users.published == 0 || users.queue == self.queue)
        };
        let is_free = self.count_channels(can_follow) == self.shares.len();
        match &mut self.packets {
            Some(packets) if is_free => match packets.step(context)? {
                Step::Blocked if packets.queue().will_drain_for(self.owner) => {
                    return Ok(Step::Blocked);
                }
                Step::Blocked => {}
                published => {
                    let mut channels = self.device.channels.lock();
                    for share in &self.shares {
                        let users = channels.users(share.channel);
                        (users.published, users.queue) = (users.published + 1, self.queue);
                        users.line.remove(&self.ticket);
                    }
                    self.route = Route::Firmware;
                    return Ok(published);
                }
            },
            Some(_) if self.owner.is_some() && !self.may_be_needed => return Ok(Step::Blocked),
            _ => {}
        }
        if self.count_channels(|users| users.is_free_for(self.ticket)) == 0 {
            return Ok(Step::Blocked);
        }
        if !self.reserve_channels(context)? {
            return Ok(Step::Blocked);
        }
        self.start_feeding(context).map(|()| Step::Advanced)
    }

    /// Reserves all its channels or none: one that was stopped is emptied only once no other is.
    fn reserve_channels(&self, Context { limit, .. }: &Context<'_>) -> Result<bool> {
        for (nth, share) in self.shares.iter().enumerate() {
            if !self.device.reserve(share.channel, *limit)? {
                let mut reserved = self.shares[..nth].iter();
                reserved.try_for_each(|share| self.device.release(share.channel, *limit))?;
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn start_feeding(&mut self, context: &Context<'_>) -> Result<()> {
        let device = &*self.device;
        let locate = |address: HostAddr| {
            let ask = |address| device.ask_address(address, context.limit);
            // Host memory that the device reaches lies outside the pool.
            let in_pool = device.packet_window().is_some_and(|it| it.contains(&address.0));
            match device.heap.translation().filter(|_| in_pool) {
                Some(known) => known.resolve(address, ask),
                None => ask(address),
            }
        };
        let mut feeds = Vec::new();
        for share in &mut self.shares {
            let place =
                |(address, pattern): &(_, Pattern)| Ok((locate(*address)?, pattern.clone()));
            let transfers = share.transfers.iter().map(place).collect::<Result<_>>()?;
            let mut feed = Feed::new(share.channel, transfers)?;
            feed.hold = share.hold.take();
            feeds.push(feed);
        }
        let mut channels = device.channels.lock();
        feeds.iter().for_each(|feed| channels.users(feed.channel).feeding += 1);
        (self.route, self.packets) = (Route::Host(feeds), None);
        Ok(())
    }

    fn feed(&mut self, context: &Context<'_>) -> Result<Step> {
        let (device, Route::Host(feeds)) = (&*self.device, &mut self.route) else {
            return Ok(Step::Stalled);
        };
        let mut advanced = false;
        for feed in feeds.iter_mut() {
            if device.channels.lock().users(feed.channel).is_free_for(self.ticket) {
                advanced |= feed.advance(device, context.limit)?;
            }
        }
        self.leave(|feed| feed.owed == 0, context)?;
        match (&self.route, advanced) {
            (Route::Host(feeds), _) if feeds.is_empty() => {
                self.check_guards(context).map(|()| Step::Done)
            }
            (_, true) => Ok(Step::Advanced),
            (_, false) => Ok(Step::Stalled),
        }
    }

    /// Hands on the channels of the feeds that `is_over` picks.
    fn leave(&mut self, is_over: impl Fn(&Feed) -> bool, context: &Context<'_>) -> Result<()> {
        let Route::Host(feeds) = &mut self.route else { return Ok(()) };
        feeds.extract_if(.., |feed| is_over(feed)).try_for_each(|Feed { channel, .. }| {
            let mut channels = self.device.channels.lock();
            channels.users(channel).line.remove(&self.ticket);
            channels.users(channel).feeding -= 1;
            drop(channels);
            self.device.release(channel, context.limit)
        })
    }

    fn check_guards(&self, context: &Context<'_>) -> Result<()> {
        let Some(design) = &self.guarded else { return Ok(()) };
        check_guards(context.backend, design, design.guarded_stacks(), context.limit)
    }
}

/// The table with which the firmware checks the stacks of `design`, and its length.
fn table_of_guards(device: &Aql, design: &Config) -> Result<(Scratch<u64>, u32)> {
    let entry = |stack: &aie_program::Symbol| {
        let address = design.chip.address(stack.tile, guard_offset(stack).0 as u32)?;
        Some(Guard { address, value: u32::from_le_bytes(GUARD_WORD) }.to_bits())
    };
    let entries: Vec<_> = design.guarded_stacks().filter_map(entry).collect();
    let table = device.heap.scratch(entries.len(), Bytes(64))?;
    table.write(0, &entries)?;
    Ok((table, entries.len() as u32))
}

impl Work for Job {
    fn step(&mut self, context: &Context<'_>) -> Result<Step> {
        match (&self.route, &mut self.packets) {
            (Route::Undecided, _) => match self.start(context)? {
                Step::Advanced => self.feed(context).map(|step| match step {
                    Step::Stalled => Step::Advanced,
                    step => step,
                }),
                step => Ok(step),
            },
            (Route::Firmware, Some(packets)) => packets.step(context).map_err(|error| {
                // The firmware does not say which stack it was.
                let is_overflow = error.status() == Some(Status::STACK_OVERFLOW);
                is_overflow.then(|| self.check_guards(context).err()).flatten().unwrap_or(error)
            }),
            _ => self.feed(context),
        }
    }

    fn stop(&mut self, context: &Context<'_>) -> Result<Stopped> {
        let Route::Host(feeds) = &mut self.route else {
            return self.packets.as_mut().map_or(Ok(Stopped::default()), |it| it.stop(context));
        };
        let (device, mut stopped) = (&*self.device, Stopped::default());
        for feed in feeds.iter_mut().filter(|feed| feed.may_be_running(device)) {
            let (channel, col) = (feed.channel, feed.channel.col.0);
            if device.has(Features::STOP_CHANNEL) {
                device.command(&StopChannel { channel }, context.limit)?;
                device.channels.lock().users(channel).is_reserved = false;
            } else {
                // The vendor's packets cannot empty a shim's queue without resetting its column.
                device.reset(col..col + 1, context.limit)?;
                stopped.reset.push(col..col + 1);
            }
            feed.forget_rows();
        }
        self.leave(|_| true, context).map(|()| stopped)
    }

    fn report(&self, context: &Context<'_>) -> Report {
        let (feeds, mut report) = match (&self.route, &self.packets) {
            (Route::Host(feeds), _) => (&feeds[..], Report::default()),
            (Route::Firmware, Some(packets)) => (&[][..], packets.report(context)),
            _ => (&[][..], Report::default()),
        };
        let describe = |Share { channel, transfers, .. }: &Share| ChannelReport {
            channel: *channel,
            owed: feeds.iter().find(|feed| feed.channel == *channel).map(|feed| feed.owed),
            is_split: transfers.iter().flat_map(|(_, pattern)| pattern.runs()).nth(1).is_some(),
        };
        report.channels = self.shares.iter().map(describe).collect();
        report
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let mut channels = self.device.channels.lock();
        for share in &self.shares {
            let users = channels.users(share.channel);
            users.published -= usize::from(matches!(self.route, Route::Firmware));
            users.line.remove(&self.ticket);
        }
    }
}
