//! `tensor serve`: OpenAI's routes over HTTP. One thread runs the models, and another talks to the clients.

mod engine;
mod refusal;
mod replies;
mod requests;
mod routes;

use std::net::{IpAddr, TcpListener};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use tensor_core::Error;
use tensor_generate::{Embedder, Generator};
use tokio::sync::Semaphore;

use crate::language::GeneratorArgs;
use crate::terminal::report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: GeneratorArgs,
    /// A second model, for the embeddings route. A first model that only embeds serves that route itself
    #[arg(long, value_name = "MODEL")]
    embeddings: Option<PathBuf>,
    /// The address to listen on. Anyone who can reach it can use the model
    #[arg(long, default_value = "127.0.0.1")]
    host: IpAddr,
    /// The port, or 0 for any that is free
    #[arg(long, default_value_t = 8000)]
    port: u16,
    /// How many texts are generated at once
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..))]
    parallel: u16,
    /// How many more requests may wait. Any others get status 429
    #[arg(long, value_name = "N", default_value_t = 64)]
    queue: u16,
    /// The most bytes of a request. A longer one gets status 413
    #[arg(long, value_name = "N", default_value_t = 2 << 20)]
    max_request_bytes: usize,
}

struct Models {
    generator: Option<Generator>,
    embedder: Option<Embedder>,
}

/// What the routes share.
struct Server {
    name: String,
    models: Arc<Models>,
    jobs: mpsc::Sender<engine::Job>,
    /// One for each request that may be under way or waiting.
    places: Arc<Semaphore>,
    max_request_bytes: usize,
    /// Whether only this machine can reach it.
    is_local: bool,
}

fn load(args: &Args) -> Result<Models> {
    let (folder, device) = (&args.model.folder, args.model.folder.device()?);
    let embedder = |place| anyhow::Ok(Embedder::load(&place, &device, &folder.options())?);
    match args.model.load(&device) {
        Ok(generator) => {
            let second = args.embeddings.as_ref().map(|model| embedder(folder.locate(model)?)).transpose()?;
            Ok(Models { generator: Some(generator), embedder: second })
        }
        Err(error) if args.embeddings.is_none() && matches!(error.downcast_ref(), Some(Error::Unsupported(_))) => {
            Ok(Models { generator: None, embedder: Some(embedder(folder.open()?).map_err(|_| error)?) })
        }
        Err(error) => Err(error),
    }
}

pub fn main(args: Args) -> Result<()> {
    let listener =
        TcpListener::bind((args.host, args.port)).with_context(|| format!("cannot listen on port {}", args.port))?;
    listener.set_nonblocking(true)?;
    let (models, (jobs, inbox)) = (Arc::new(load(&args)?), mpsc::channel());
    let server = Server {
        name: args.model.folder.model.file_name().unwrap_or("model".as_ref()).to_string_lossy().into(),
        models: models.clone(),
        jobs,
        places: Arc::new(Semaphore::new(usize::from(args.parallel) + usize::from(args.queue))),
        max_request_bytes: args.max_request_bytes,
        is_local: args.host.is_loopback(),
    };
    // Prompts are tokenised one at a time, beside the thread for the clients.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(1).build()?;
    report(format_args!("Listening on http://{}/v1", listener.local_addr()?));
    let serve = async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes::router(server)).await };
    let clients = std::thread::spawn(move || runtime.block_on(serve));
    engine::run(&models, &inbox, args.parallel.into());
    Ok(clients.join().ok().context("the server has failed")??)
}
