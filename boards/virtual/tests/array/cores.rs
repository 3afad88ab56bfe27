//! Core control, and Rust kernels.

use aie_hal::TileId;
use aie_hal::tile::{Compass, CoreStall, CoreStatus, Port};
use aie_hal::wait::NoWait;
use aie_virtual::internal::{Platform, PlatformError};
use aie_virtual::{Cause, Core, CoreError, Kernel, KernelError};

use crate::rig::{MM2S, Rig, S2MM, at, data, local};

fn launch<R>(rig: &Rig, tile: TileId, kernel: impl Fn(Core) -> R + Send + Sync + 'static)
where
    R: Future<Output = Result<(), KernelError>> + Send + 'static,
{
    rig.platform().attach(tile, Kernel::new(kernel)).unwrap();
    rig.tile(tile).core().unwrap().start().unwrap();
}

fn status(rig: &Rig, tile: TileId) -> CoreStatus {
    rig.settle();
    rig.tile(tile).core().unwrap().status().unwrap()
}

#[test]
fn a_platform_moves_between_threads_and_has_no_core_in_a_shim() {
    let mut platform = Platform::vck5000();
    let attach = move || platform.attach(at(2, 0), Kernel::new(|_| async { Ok(()) }));
    assert_eq!(std::thread::spawn(attach).join().unwrap(), Err(PlatformError::NoCore(at(2, 0))));
}

#[test]
fn a_kernel_computes_between_two_dma_channels() {
    let (rig, tile, input) = (Rig::vck5000(), at(2, 2), data(1, 64 * 50));
    rig.route_up(tile, Port::dma(0));
    rig.route_down(tile, Port::dma(0));
    rig.start(tile, S2MM, 0, local(0, 64).acquiring(0, 0).releasing(0, 1).then(0));
    rig.start(tile, MM2S, 1, local(0x400, 64).acquiring(1, 1).releasing(1, 0).then(1));
    launch(&rig, tile, move |core| async move {
        let mut block = [0; 64];
        loop {
            core.acquire(tile, 0, 1).await?;
            core.read_words(tile, 0, &mut block)?;
            core.release(tile, 0, 0)?;
            core.acquire(tile, 1, 0).await?;
            core.write_words(tile, 0x400, &block.map(|word| !word))?;
            core.release(tile, 1, 1)?;
        }
    });
    rig.send(2, &input);
    rig.expect(2, input.len());
    assert_eq!(rig.received(input.len()), input.iter().map(|word| !word).collect::<Vec<_>>());
    assert_eq!(status(&rig, tile).stall, Some(CoreStall::Lock(Compass::West)));
}

#[test]
fn a_core_reaches_the_neighbours_that_the_hal_says_it_does() {
    let tiles =
        [at(0, 1), at(4, 3), at(4, 4), at(49, 8)].map(|tile| (Rig::vck5000 as fn() -> Rig, tile));
    for (new, tile) in
        tiles.into_iter().chain([at(0, 2), at(2, 4)].map(|tile| (Rig::npu1 as _, tile)))
    {
        let chip = new().array.description();
        let near = |other: &TileId| {
            other.col.0.abs_diff(tile.col.0) + other.row.0.abs_diff(tile.row.0) <= 1
        };
        for other in chip.tiles().filter(near) {
            let rig = new();
            launch(&rig, tile, move |core| async move {
                core.write(other, 0x7FFD, &[1, 2, 3])?;
                Ok(core.acquire(other, 15, 1).await?)
            });
            let status = status(&rig, tile);
            match Compass::ALL.into_iter().find(|&side| chip.core_window(tile, side) == Some(other))
            {
                Some(side) => {
                    assert_eq!(status.stall, Some(CoreStall::Lock(side)));
                    assert_eq!(rig.read_memory(other, 0x7FFC, 1), [0x0302_0100]);
                }
                None => {
                    let cause = Cause::KernelFailed(CoreError::OutOfReach(other).to_string());
                    assert_eq!(rig.causes(), [(Some(tile), cause)]);
                }
            }
        }
    }
}

#[test]
fn streams_carry_words_to_and_from_a_core() {
    let (rig, tile, input) = (Rig::vck5000(), at(2, 1), data(2, 3000));
    rig.route_up(tile, Port::core(1));
    rig.route_down(tile, Port::core(0));
    launch(&rig, tile, |core| async move {
        loop {
            let (word, last) = core.get(1).await?;
            core.put(0, if last { 0 } else { word }, last).await?;
        }
    });
    assert_eq!(status(&rig, tile).stall, Some(CoreStall::StreamIn(1)));
    rig.send(2, &input);
    assert_eq!(status(&rig, tile).stall, Some(CoreStall::StreamOut(0)));
    rig.expect(2, 3000);
    assert_eq!(rig.received(3000), [&input[..2999], &[0]].concat());
}

#[test]
fn the_cascade_snakes_on_aie1_and_is_steered_on_aie2() {
    let aie1 = [(at(3, 1), at(4, 1)), (at(49, 1), at(49, 2)), (at(3, 2), at(2, 2))];
    let aie2 = [(at(1, 3), at(1, 2)), (at(1, 3), at(2, 3))];
    let aie1 = aie1.into_iter().map(|pair| (Rig::vck5000(), pair, false));
    let aie2 = aie2.into_iter().map(|pair| (Rig::npu1(), pair, pair.0.row == pair.1.row));
    for (rig, (sender, receiver), steer) in aie1.chain(aie2) {
        if steer {
            rig.poke(sender, 0x36060, 2);
            rig.poke(receiver, 0x36060, 1);
        }
        launch(&rig, sender, |core| async move {
            for n in 1..=10 {
                core.put_cascade([n; 64]).await?;
            }
            Ok(())
        });
        assert_eq!(status(&rig, sender).stall, Some(CoreStall::CascadeOut));
        launch(&rig, receiver, |core| async move {
            for offset in 0.. {
                core.write(core.tile(), offset, &core.get_cascade().await?[47..48])?;
            }
            Ok(())
        });
        assert_eq!(status(&rig, receiver).stall, Some(CoreStall::CascadeIn));
        assert_eq!(rig.read_memory(receiver, 0, 3), [0x0403_0201, 0x0807_0605, 0x0A09]);
    }
}

async fn count_starts(core: Core) -> Result<(), KernelError> {
    let mut starts = [0];
    core.read_words(core.tile(), 0, &mut starts)?;
    Ok(core.write_words(core.tile(), 0, &[starts[0] + 1])?)
}

#[test]
fn a_finished_kernel_runs_again_only_after_a_reset() {
    let (rig, tile) = (Rig::vck5000(), at(7, 7));
    let core = rig.tile(tile).core().unwrap();
    let starts = || (status(&rig, tile), rig.read_memory(tile, 0, 1)[0]).1;
    rig.write_memory(tile, 0, &[0]);
    core.set_debug_halt(true).unwrap();
    launch(&rig, tile, count_starts);
    assert!(status(&rig, tile).debug_halted && starts() == 0);
    core.set_debug_halt(false).unwrap();
    assert!(status(&rig, tile).done && starts() == 1);
    core.wait_done(NoWait).unwrap();
    core.enable().unwrap();
    assert_eq!(starts(), 1);
    core.stop().unwrap();
    core.start().unwrap();
    assert_eq!(starts(), 2);

    rig.platform().detach(tile).unwrap();
    core.stop().unwrap();
    core.start().unwrap();
    assert_eq!((starts(), rig.causes()), (2, vec![]), "a core with no program is harmless");
}

#[test]
fn a_kernel_that_fails_halts_its_core_alone() {
    let rig = Rig::vck5000();
    launch(&rig, at(0, 1), |core| async move { Ok(core.write(core.tile(), 0x7FFF, &[1, 2])?) });
    launch(&rig, at(1, 1), |core| async move { Ok(core.release(core.tile(), 0, 2)?) });
    launch(&rig, at(2, 1), |core| async move { panic!("at {}", core.tile()) });
    rig.write_memory(at(3, 1), 0, &[0]);
    launch(&rig, at(3, 1), count_starts);
    assert!((0..3).all(|col| status(&rig, at(col, 1)).error_halted) && status(&rig, at(3, 1)).done);
    let messages: Vec<_> =
        rig.platform().take_incidents().iter().map(ToString::to_string).collect();
    assert_eq!(
        messages,
        [
            "tile (0, 1): the kernel failed: 2 bytes at offset 0x7fff do not fit in the 32768 bytes of tile (0, 1)",
            "tile (1, 1): the kernel failed: lock value 2 is outside 0..=1",
            "tile (2, 1): the kernel failed: it panicked: at (2, 1)",
        ]
    );
    assert_eq!(rig.causes(), []);
}

#[test]
fn kernels_that_never_wait_starve_nobody() {
    let rig = Rig::vck5000();
    launch(&rig, at(0, 1), |core| async move {
        loop {
            core.acquire(core.tile(), 0, 0).await?;
            core.release(core.tile(), 0, 0)?;
        }
    });
    launch(&rig, at(0, 2), |core| async move {
        let mut flag = [0];
        while flag == [0] {
            core.pause().await?;
            core.read_words(at(0, 3), 0, &mut flag)?;
        }
        Ok(())
    });
    assert!(rig.run_once());
    launch(&rig, at(0, 3), count_starts);
    assert!(rig.run_once() && rig.run_once());
    assert!(rig.tile(at(0, 2)).core().unwrap().status().unwrap().done);
}

#[test]
fn a_handle_that_escapes_its_kernel_reaches_nothing() {
    let (rig, (sender, receiver)) = (Rig::vck5000(), std::sync::mpsc::channel());
    launch(&rig, at(0, 1), move |core| std::future::ready(sender.send(core).map_err(Into::into)));
    rig.settle();
    assert_eq!(receiver.recv().unwrap().write(at(0, 1), 0, &[1]), Err(CoreError::NotRunning));
}
