//! The large things that belong to a job. They are cut into chunks, because both databases hold a value to 1 GB.

use super::connection::Arg::{Bytes, Int, Text};
use super::connection::Connection;
use super::database::Store;
use crate::error::Result;

const CHUNK_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
pub enum Item {
    /// As JSON, with its seed and its precision.
    Job,
    Result,
    Csv,
    Checkpoint,
    /// A copy of the checkpoint that the job resumes, whose own job may be deleted meanwhile.
    Resumed,
    Journal,
    Part(usize),
}

impl Item {
    /// These are stored. Those in `scratch/` go when the job ends.
    fn name(self) -> String {
        match self {
            Self::Job => "job.json".into(),
            Self::Result => "result.json".into(),
            Self::Csv => "result.csv".into(),
            Self::Checkpoint => "checkpoint".into(),
            Self::Resumed => "scratch/resumed".into(),
            Self::Journal => "scratch/journal".into(),
            Self::Part(index) => format!("scratch/part-{index}"),
        }
    }
}

impl Connection {
    pub async fn add_item(&mut self, job: &str, item: Item, bytes: &[u8]) -> Result<()> {
        for (index, chunk) in (0..).zip(bytes.chunks(CHUNK_BYTES)) {
            let sql = "INSERT INTO motes_items (job, name, chunk, bytes) VALUES ($1, $2, $3, $4)";
            self.execute(sql, &[Text(job), Text(&item.name()), Int(index), Bytes(chunk)]).await?;
        }
        Ok(())
    }

    pub async fn remove_item(&mut self, job: &str, item: Item) -> Result<()> {
        let sql = "DELETE FROM motes_items WHERE job = $1 AND name = $2";
        self.execute(sql, &[Text(job), Text(&item.name())]).await.map(drop)
    }

    pub async fn remove_scratch(&mut self, job: &str) -> Result<()> {
        self.execute("DELETE FROM motes_items WHERE job = $1 AND name LIKE 'scratch/%'", &[Text(job)]).await.map(drop)
    }
}

impl Store {
    pub async fn item(&self, job: &str, item: Item) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT bytes FROM motes_items WHERE job = $1 AND name = $2 ORDER BY chunk";
        let chunks: Vec<(Vec<u8>,)> = self.reader().await?.all(sql, &[Text(job), Text(&item.name())]).await?;
        Ok(chunks.into_iter().map(|(chunk,)| chunk).reduce(|mut whole, chunk| {
            whole.extend(chunk);
            whole
        }))
    }
}
