//! Stripe lists the newest event first. A stack in a file turns that round with one page in memory.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tempfile::SpooledTempFile;
use tower_webhook::internal::lock;

use crate::Error;

/// A short run needs no writable disk.
const IN_MEMORY: usize = 4 << 20;

#[derive(Deserialize, Serialize)]
pub(super) struct Listed {
    pub(super) id: String,
    pub(super) event_type: String,
    /// Stripe's own text, so that no number, escape or key order changes.
    pub(super) json: Box<RawValue>,
}

pub(super) struct Spool {
    /// It has no name, so the payloads are gone however the process ends.
    file: Arc<Mutex<SpooledTempFile>>,
    page_lengths: Vec<usize>,
    end: u64,
    pub(super) events: u64,
}

impl Spool {
    pub(super) fn new() -> Self {
        let file = Arc::new(Mutex::new(SpooledTempFile::new(IN_MEMORY)));
        Self { file, page_lengths: Vec::new(), end: 0, events: 0 }
    }

    pub(super) async fn push(&mut self, page: Vec<Listed>) -> Result<(), Error> {
        self.events += page.len() as u64;
        let length = self
            .at_end(move |file| {
                let bytes = serde_json::to_vec(&page)?;
                file.write_all(&bytes).map(|()| bytes.len())
            })
            .await?;
        self.page_lengths.push(length);
        self.end += length as u64;
        Ok(())
    }

    pub(super) async fn pop(&mut self) -> Result<Option<Vec<Listed>>, Error> {
        let Some(length) = self.page_lengths.pop() else { return Ok(None) };
        self.end -= length as u64;
        self.at_end(move |file| {
            let mut bytes = vec![0; length];
            file.read_exact(&mut bytes)?;
            Ok(Some(serde_json::from_slice(&bytes)?))
        })
        .await
    }

    async fn at_end<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut SpooledTempFile) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let (file, end) = (self.file.clone(), self.end);
        let result = tokio::task::spawn_blocking(move || {
            let mut file = lock(&file);
            file.seek(SeekFrom::Start(end))?;
            work(&mut file)
        });
        result.await.map_err(Error::new)?.map_err(|error| {
            Error::new(
                "the listed events cannot be kept in a temporary file; \
                 point TMPDIR at a folder with room, or ask for a shorter time",
            )
            .caused_by(error)
        })
    }
}
