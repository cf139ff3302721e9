//! The dispatches that end a row of large filters: `shaders/scan.wgsl`, after `shaders/reduce.wgsl` for the largest.

use super::kernels::Kernel;
use super::layout::{Args, CHUNK_TILES, CHUNK_WORDS};
use super::storage::{Call, Storage};
use crate::error::Result;

/// A filter of fewer tiles than this needs only one workgroup of this many threads.
const MIN_THREADS: usize = 64;

pub struct Scanner {
    /// The records that `reduce` writes. None if each workgroup of `scan` reads all tiles of its filter.
    chunks: Option<wgpu::Buffer>,
}

impl Scanner {
    pub fn new(storage: &Storage) -> Result<Self> {
        let tile_count = storage.paging.filter_tiles;
        let word_count = storage.setup.filters * tile_count.div_ceil(CHUNK_TILES) * CHUNK_WORDS;
        let needs_reduction = tile_count > storage.gpu.limits.direct_scan_tiles;
        Ok(Self { chunks: needs_reduction.then(|| storage.gpu.storage(word_count, "the chunks' sums")).transpose()? })
    }

    /// `args` covers the filters.
    pub fn scan(&self, storage: &mut Storage, mut args: Args) -> Result<()> {
        let tile_count = storage.paging.filter_tiles;
        let scratch = self.chunks.as_ref();
        if scratch.is_some() {
            for _ in 0..2 {
                let layers = tile_count.div_ceil(CHUNK_TILES);
                storage.call(Call { scratch, layers, ..Call::new(Kernel::Reduce, args, 0, 0.0) })?;
                args.reduction_count += 1;
            }
        }
        let thread_count = if tile_count < MIN_THREADS { MIN_THREADS } else { CHUNK_TILES };
        // One more thread than tiles closes the row.
        let layers = (tile_count + 1).div_ceil(thread_count);
        storage.call(Call { scratch, layers, ..Call::new(Kernel::Scan(thread_count), args, 0, 0.0) })
    }
}
