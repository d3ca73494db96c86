//! The thread that runs the models. It generates for all clients in one batch, and drops the work of any that has gone.

use std::collections::HashMap;
use std::sync::mpsc::Receiver;

use tensor_generate::{Generator, Piece, Prompt, Result, SequenceId, Settings};
use tokio::sync::mpsc::UnboundedSender;

use super::Models;

pub enum Job {
    /// The channel gets each piece. It holds no more than one text, which the context bounds.
    Generate(Prompt, Box<Settings>, UnboundedSender<Result<Piece>>),
    /// The channel gets each text's vector.
    Embed(Vec<Prompt>, UnboundedSender<Result<Vec<f32>>>),
}

/// Works until nobody can send jobs.
pub fn run(models: &Models, inbox: &Receiver<Job>, parallel: usize) {
    let mut batch = models.generator.as_ref().map(Generator::batch);
    let mut clients = HashMap::<SequenceId, UnboundedSender<Result<Piece>>>::new();
    loop {
        let job = match clients.len() {
            0 => match inbox.recv() {
                Ok(job) => Some(job),
                Err(_) => return,
            },
            busy if busy < parallel => inbox.try_recv().ok(),
            _ => None,
        };
        // Sending fails only if the client has gone, which the next turn notices.
        match (job, &mut batch, &models.embedder) {
            (Some(Job::Generate(prompt, settings, client)), Some(batch), _) => match batch.add(&prompt, &settings) {
                Ok(id) => drop(clients.insert(id, client)),
                Err(error) => drop(client.send(Err(error))),
            },
            (Some(Job::Embed(texts, client)), _, Some(embedder)) => {
                texts
                    .iter()
                    .take_while(|_| !client.is_closed())
                    .for_each(|text| drop(client.send(embedder.embed(text))));
            }
            _ => {}
        }
        let Some(batch) = &mut batch else { continue };
        clients.extract_if(|_, client| client.is_closed()).for_each(|(id, _)| batch.remove(id));
        for (id, piece) in batch.step() {
            let goes_on = piece.as_ref().is_ok_and(|piece| piece.finish.is_none());
            drop(clients.get(&id).map(|client| client.send(piece)));
            if !goes_on {
                clients.remove(&id);
            }
        }
    }
}
