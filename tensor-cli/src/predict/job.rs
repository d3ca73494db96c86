//! Scoring all the rows in order, and what becomes of the bad ones.

use std::collections::HashSet;
use std::io::Write;
use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use tensor_core::Error;

use super::cell::{Cell, Row};
use super::feed::{Batch, Chunk, Work};
use super::results::{Destination, Header};
use super::scorer::Scorer;
use crate::terminal::{printable, report};

/// If this many rows fail before any is scored, the job ends. Until then they wait, since no run has shown the columns.
const MOST_WAITING: usize = 100_000;

/// The most warnings about cells.
const MOST_WARNINGS: usize = 20;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum OnError {
    /// End the job, and write nothing
    Stop,
    /// Name it, and leave it out of the results
    Skip,
    /// Name it, and give it empty results, with the cause in a column `error`
    Keep,
}

pub struct Job {
    work: Work,
    scorer: Scorer,
    on_error: OnError,
    /// The results of the first row, which show their types and shapes.
    example: Option<Vec<Cell>>,
    warnings: HashSet<String>,
    failures: usize,
    progress: ProgressBar,
}

impl Job {
    pub fn new(work: Work, scorer: Scorer, on_error: OnError) -> Self {
        let (progress, template) = match work.total {
            Some(total) => (ProgressBar::new(total as u64), "{wide_bar} {human_pos} of {human_len} {msg}, {eta} left"),
            None => (ProgressBar::no_length(), "{spinner} {human_pos} {msg} in {elapsed}"),
        };
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let progress = progress.with_style(style).with_message(work.unit).with_finish(ProgressFinish::AndClear);
        Self { work, scorer, on_error, example: None, warnings: HashSet::new(), failures: 0, progress }
    }

    pub fn write(mut self, destination: &Destination, out: &mut dyn Write) -> Result<()> {
        let (start, unit, mut first) = (Instant::now(), self.work.unit, Vec::new());
        while self.example.is_none() && self.failures < MOST_WAITING {
            let Some(rows) = self.next_rows()? else { break };
            first.extend(rows);
        }
        ensure!(
            self.example.is_some() || self.failures == 0,
            "none of the first {} {unit} could be scored",
            self.failures
        );
        let results = self.scorer.names().take(self.example.as_ref().map_or(usize::MAX, Vec::len)).collect();
        let example = self.example.clone().unwrap_or_default();
        let header = Header::new(&self.work.kept, results, example, self.on_error == OnError::Keep);
        destination.write(&header, out, |sink| {
            let mut next = Some(first);
            while let Some(rows) = next {
                let cells = Vec::from_iter(rows.into_iter().filter_map(|row| header.cells(row)));
                self.progress.suspend(|| sink.write(cells))?;
                next = self.next_rows()?;
            }
            Ok(())
        })?;
        self.progress.finish_and_clear();
        let (scored, seconds) = (self.progress.position() - self.failures as u64, start.elapsed().as_secs_f64());
        let failed = if self.failures == 0 { String::new() } else { format!("; {} failed", self.failures) };
        report(format_args!("scored {} {unit} in {seconds:.2} s{failed}", HumanCount(scored)));
        Ok(())
    }

    /// The rows of the next chunk, each with its results or a fault.
    fn next_rows(&mut self) -> Result<Option<Vec<Row>>> {
        let Some(Chunk { table, mut rows, batches, warnings }) = self.work.chunks.next().transpose()? else {
            return Ok(None);
        };
        warnings.into_iter().for_each(|warning| self.warn_once(warning));
        for batch in &batches {
            self.score(batch, 0..batch.rows.len(), &mut rows)?;
        }
        for (row, fault) in rows.iter().filter_map(|row| Some((row, row.fault.as_ref()?))) {
            let place =
                table.as_ref().map_or_else(|| row.cells[0].to_string(), |name| format!("{name}, row {}", row.number));
            if self.on_error == OnError::Stop {
                bail!("{place}: {fault}. With --on-error skip or keep, the other {} are scored", self.work.unit);
            }
            self.warn(&format!("{place}: {fault}"));
            self.failures += 1;
        }
        self.progress.inc(rows.len() as u64);
        Ok(Some(rows))
    }

    /// Gives a part of a batch its results. If the model refuses it, its halves are tried, down to the row at fault.
    fn score(&mut self, batch: &Batch, part: Range<usize>, rows: &mut [Row]) -> Result<()> {
        let outputs = match self.scorer.run(batch, part.clone()) {
            Ok(outputs) => outputs,
            Err(error) if !may_be_of_a_row(&error) => return Err(error.into()),
            Err(error) if part.len() == 1 => {
                rows[batch.rows[part.start]].fault = Some(error.to_string());
                return Ok(());
            }
            Err(_) => {
                let middle = part.start.midpoint(part.end);
                self.score(batch, part.start..middle, rows)?;
                let has_failed = batch.rows[part.start..middle].iter().any(|&row| rows[row].fault.is_some());
                let stops = has_failed && self.on_error == OnError::Stop;
                return if stops { Ok(()) } else { self.score(batch, middle..part.end, rows) };
            }
        };
        let columns = self.scorer.read(&outputs, batch, part.clone())?;
        let example = self.example.get_or_insert_with(|| columns.iter().map(|column| column[0].clone()).collect());
        ensure!(columns.len() == example.len(), "the number of classes is not the same for all {}", self.work.unit);
        for column in columns {
            batch.rows[part.clone()].iter().zip(column).for_each(|(&row, cell)| rows[row].cells.push(cell));
        }
        Ok(())
    }

    fn warn(&self, text: &str) {
        self.progress.suspend(|| report(format_args!("warning: {}", printable(text))));
    }

    fn warn_once(&mut self, text: String) {
        if self.warnings.len() < MOST_WARNINGS && self.warnings.insert(text.clone()) {
            self.warn(&text);
            if self.warnings.len() == MOST_WARNINGS {
                self.warn("no more of these are shown");
            }
        }
    }
}

/// Whether a row's values may be the cause, and not the machine, a limit or the model's own file.
fn may_be_of_a_row(error: &Error) -> bool {
    matches!(error.root(), Error::Argument(_) | Error::Index(_) | Error::Shape(_) | Error::Format(_))
}
