//! A submission ring and a completion ring in memory that another party also uses.

use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

use super::{Outcome, Submission};
use crate::aql::Status;
use crate::mem::{View, fence};
use crate::{Bytes, HostAddr};

/// Finds the bytes at an address that the host gave, or refuses them.
pub type Resolve<'r, 'm> = &'r dyn Fn(HostAddr, Bytes) -> Result<View<'m>, Status>;

/// Where the parts of a ring are. Addresses are the host's; the indices there are `u32` tickets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(C)]
pub struct RingLayout {
    /// Zero, or the address of the results of the batch that has the ring. A batch that ends early
    /// leaves it set, until the host has seen its requests out and calls [`Ring::release`].
    pub owner: u64,
    /// The 64-byte submission entries.
    pub submissions: u64,
    /// The ticket of the next submission.
    pub submission_tail: u64,
    /// The 16-byte completion entries.
    pub completions: u64,
    /// The ticket of the next completion to be taken.
    pub completion_head: u64,
    /// The ticket of the next completion to be posted.
    pub completion_tail: u64,
    /// The payload region, as the other end knows it.
    pub payload: u64,
    /// Its size in bytes.
    pub payload_size: u64,
    /// The number of submission entries: a power of two.
    pub submission_entries: u32,
    /// The number of completion entries: a power of two, and no smaller.
    pub completion_entries: u32,
}

impl RingLayout {
    /// The size of a completion entry.
    pub const COMPLETION_BYTES: usize = 16;
}

/// Both ends of a ring. Each has one user: a [`Batch`](super::Batch), and whoever serves it.
///
/// Tickets wrap at 2^32, and a ticket's entry is at `ticket & (entries - 1)`.
#[derive(Clone, Copy, Debug)]
pub struct Ring<'m> {
    pub(super) layout: RingLayout,
    owner: View<'m>,
    submissions: View<'m>,
    completions: View<'m>,
    submission_tail: View<'m>,
    completion_head: View<'m>,
    completion_tail: View<'m>,
}

/// `len` bytes at `address`, which must be a multiple of `align`.
pub(super) fn part<'m>(
    resolve: Resolve<'_, 'm>,
    address: u64,
    len: u64,
    align: u64,
) -> Result<View<'m>, Status> {
    let view = resolve(HostAddr(address), Bytes(len))?;
    if view.address().0 & (align - 1) == 0 { Ok(view) } else { Err(Status::MISALIGNED) }
}

/// Entry `index` of a table that `part` has found to be aligned and long enough.
#[inline]
pub(super) fn load_entry<const WORDS: usize>(table: View<'_>, index: u32) -> [u64; WORDS] {
    let entry = index as usize * 8 * WORDS;
    core::array::from_fn(|word| table.load(entry + 8 * word).unwrap_or_default())
}

#[inline]
fn store_entry<const WORDS: usize>(table: View<'_>, index: u32, words: [u64; WORDS]) {
    for (word, value) in words.into_iter().enumerate() {
        let _ = table.store((index as usize * WORDS + word) * 8, value);
    }
}

fn acquire(ticket: View<'_>) -> u32 {
    let ticket = ticket.load(0).unwrap_or_default();
    fence();
    ticket
}

fn release(ticket: View<'_>, value: u32) {
    fence();
    let _ = ticket.store(0, value);
}

// `open` checked every size and alignment, so no access here fails.
impl<'m> Ring<'m> {
    /// The ring whose [`RingLayout`] lies at `layout`.
    pub fn open(layout: HostAddr, resolve: Resolve<'_, 'm>) -> Result<Self, Status> {
        let owner = part(resolve, layout.0, size_of::<RingLayout>() as u64, 8)?;
        let layout: RingLayout = transmute!(load_entry::<9>(owner, 0));
        let RingLayout { submission_entries: entries, completion_entries, .. } = layout;
        if !entries.is_power_of_two()
            || !completion_entries.is_power_of_two()
            || completion_entries < entries
        {
            return Err(Status::MALFORMED);
        }
        let table =
            |address, entries, size| part(resolve, address, u64::from(entries) * size as u64, 8);
        let ticket = |address| part(resolve, address, 4, 4);
        Ok(Self {
            layout,
            owner,
            submissions: table(layout.submissions, entries, size_of::<Submission>())?,
            completions: table(
                layout.completions,
                completion_entries,
                RingLayout::COMPLETION_BYTES,
            )?,
            submission_tail: ticket(layout.submission_tail)?,
            completion_head: ticket(layout.completion_head)?,
            completion_tail: ticket(layout.completion_tail)?,
        })
    }

    /// The layout as it was when the ring was opened.
    pub fn layout(&self) -> &RingLayout {
        &self.layout
    }

    /// The ticket after the last published submission. Later reads see the entries before it.
    pub fn submission_tail(&self) -> u32 {
        acquire(self.submission_tail)
    }

    /// The ticket after the last published completion. Later reads see the entries before it.
    pub fn completion_tail(&self) -> u32 {
        acquire(self.completion_tail)
    }

    /// For whoever serves the ring: the submission with `ticket`.
    pub fn submission(&self, ticket: u32) -> Submission {
        transmute!(load_entry::<8>(self.submissions, ticket & (self.layout.submission_entries - 1)))
    }

    /// For whoever serves the ring: stores the completion with `ticket`, and publishes it.
    pub fn complete(&self, ticket: u32, user_data: u64, outcome: Outcome) {
        self.complete_all(ticket, [(user_data, outcome)]);
    }

    /// As [`complete`](Self::complete) for consecutive tickets from `first` on, with one fence for
    /// them all. Returns the next ticket.
    pub fn complete_all(&self, first: u32, ends: impl IntoIterator<Item = (u64, Outcome)>) -> u32 {
        let next = ends.into_iter().fold(first, |ticket, (user_data, outcome)| {
            let index = ticket & (self.layout.completion_entries - 1);
            store_entry(self.completions, index, [user_data, (outcome.0 as u32).into()]);
            ticket.wrapping_add(1)
        });
        release(self.completion_tail, next);
        next
    }

    /// Frees the ring of a batch that ended early, discarding its completions. Returns `false`,
    /// and does nothing, while any of its submissions has not completed.
    pub fn release(&self) -> bool {
        let tail = self.completion_tail();
        let drained = tail == self.submission_tail();
        if drained {
            self.consume_to(tail);
            self.set_owner(0);
        }
        drained
    }

    pub(super) fn set_owner(&self, owner: u64) {
        fence();
        let _ = self.owner.store(0, owner);
    }

    pub(super) fn completion_head(&self) -> u32 {
        acquire(self.completion_head)
    }

    #[inline]
    pub(super) fn write_submission(&self, ticket: u32, entry: Submission) {
        let words: [u64; 8] = transmute!(entry);
        store_entry(self.submissions, ticket & (self.layout.submission_entries - 1), words);
    }

    pub(super) fn publish_to(&self, tail: u32) {
        release(self.submission_tail, tail);
    }

    /// The user data and the outcome.
    #[inline]
    pub(super) fn completion(&self, ticket: u32) -> (u64, Outcome) {
        let index = ticket & (self.layout.completion_entries - 1);
        let [user_data, result] = load_entry(self.completions, index);
        (user_data, Outcome(result as i32))
    }

    pub(super) fn consume_to(&self, head: u32) {
        release(self.completion_head, head);
    }
}
