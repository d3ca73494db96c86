//! The routes. A request holds a place until its answer ends, and dropping its channel tells the engine that it has gone.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{self, DefaultBodyLimit, FromRequest, State};
use axum::http::StatusCode;
use axum::http::header::HOST;
use axum::http::uri::Authority;
use axum::middleware::map_request_with_state;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tensor_generate::{Embedder, Generator};
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::Server;
use super::engine::Job;
use super::refusal::{Answer, Refusal};
use super::replies::{Reply, Route};
use super::requests::Request;

/// How long a client may hold a place while it sends its request.
const PATIENCE: Duration = Duration::from_secs(30);

type Shared = State<Arc<Server>>;

pub fn router(server: Server) -> Router {
    let server = Arc::new(server);
    Router::new()
        .route("/v1/chat/completions", post(|server, request| generate(Route::Chat, server, request)))
        .route("/v1/completions", post(|server, request| generate(Route::Completion, server, request)))
        .route("/v1/embeddings", post(embed))
        .route("/v1/models", get(models))
        .route("/health", get(async || ()))
        .fallback(async || Refusal(StatusCode::NOT_FOUND, "there is no such route".into()))
        .layer(DefaultBodyLimit::max(server.max_request_bytes))
        .layer(map_request_with_state(server.clone(), check_host))
        .with_state(server)
}

/// A page in a browser can point its own name at this machine. So a local server answers only to local names.
async fn check_host(State(server): Shared, request: extract::Request) -> Answer<extract::Request> {
    let is_local =
        |host: &str| host.eq_ignore_ascii_case("localhost") || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let host = request.headers().get(HOST).map(|host| Authority::try_from(host.as_bytes()));
    match host {
        Some(host) if server.is_local && !host.as_ref().is_ok_and(|host| is_local(host.host())) => Err(Refusal(
            StatusCode::FORBIDDEN,
            "this server answers only to localhost, unless --host names another address".into(),
        )),
        _ => Ok(request),
    }
}

async fn models(State(server): Shared) -> Json<Value> {
    Json(
        json!({ "object": "list", "data": [{ "id": server.name, "object": "model", "created": 0, "owned_by": "tensor" }] }),
    )
}

impl Server {
    /// Takes a place in the queue, and then reads the request.
    async fn admit(&self, request: extract::Request) -> Answer<(OwnedSemaphorePermit, Request)> {
        let is_full = |_| Refusal(StatusCode::TOO_MANY_REQUESTS, "the queue is full: try again later".into());
        let place = self.places.clone().try_acquire_owned().map_err(is_full)?;
        match tokio::time::timeout(PATIENCE, Json::<Value>::from_request(request, &())).await {
            Ok(Ok(Json(body))) => Ok((place, Request(body))),
            Ok(Err(fault)) => Err(Refusal(fault.status(), fault.body_text())),
            Err(_) => Err(Refusal(StatusCode::REQUEST_TIMEOUT, "the request took too long to arrive".into())),
        }
    }

    fn generator(&self) -> Answer<&Generator> {
        self.models.generator.as_ref().ok_or_else(|| Refusal::bad("this model only embeds"))
    }

    fn embedder(&self) -> Answer<&Embedder> {
        self.models
            .embedder
            .as_ref()
            .ok_or_else(|| Refusal::bad("the server has no model that embeds: start it with --embeddings"))
    }

    fn send(&self, job: Job) -> Answer<()> {
        self.jobs.send(job).map_err(|_| Refusal::stopped())
    }

    /// Does slow `work` while other clients are served. The `place` stays taken meanwhile, even if the client goes.
    async fn aside<T: Send + 'static>(
        self: &Arc<Self>,
        place: OwnedSemaphorePermit,
        work: impl FnOnce(&Self) -> Answer<T> + Send + 'static,
    ) -> Answer<(OwnedSemaphorePermit, T)> {
        let server = self.clone();
        tokio::task::spawn_blocking(move || Ok((place, work(&server)?))).await.map_err(|_| Refusal::stopped())?
    }
}

async fn next<T>(results: &mut UnboundedReceiver<tensor_core::Result<T>>) -> Answer<T> {
    Ok(results.recv().await.ok_or_else(Refusal::stopped)??)
}

async fn generate(route: Route, State(server): Shared, request: extract::Request) -> Answer<Response> {
    let (place, request) = server.admit(request).await?;
    let (is_streamed, counts) = (request.flag("stream")?, request.0["stream_options"]["include_usage"] == true);
    let settings = request.settings(server.generator()?.settings())?;
    let tokenise = move |server: &Server| match (route, server.generator()?.tokenizer()) {
        (Route::Chat, tokenizer) => request.conversation(tokenizer),
        (Route::Completion, tokenizer) => match <[_; 1]>::try_from(request.texts("prompt", tokenizer)?) {
            Ok([only]) => Ok(only),
            Err(_) => Err(Refusal::bad("send each prompt in a request of its own")),
        },
    };
    let (place, prompt) = server.aside(place, tokenise).await?;
    let (mut reply, (client, mut pieces)) =
        (Reply::new(route, is_streamed, &server.name, prompt.tokens().len()), unbounded_channel());
    server.send(Job::Generate(prompt, Box::new(settings), client))?;

    // Until the first piece has come, an error can still have its own status.
    let mut piece = next(&mut pieces).await?;
    if !is_streamed {
        while piece.finish.is_none() {
            piece.extend(next(&mut pieces).await?);
        }
        return Ok(Json(reply.object(&piece, server.generator()?.tokenizer())).into_response());
    }
    let rest = stream::poll_fn(move |context| {
        let _held = &place;
        pieces.poll_recv(context)
    });
    let objects = stream::iter([Ok(piece)]).chain(rest).flat_map(move |piece| {
        let objects = piece.map_err(Refusal::from).and_then(|piece| {
            let object = reply.object(&piece, server.generator()?.tokenizer());
            Ok(Vec::from_iter([object].into_iter().chain((counts && piece.finish.is_some()).then(|| reply.usage()))))
        });
        stream::iter(objects.unwrap_or_else(|refusal| vec![refusal.body()]))
    });
    let lines = objects.map(|object| object.to_string()).chain(stream::iter(["[DONE]".into()]));
    Ok(Sse::new(lines.map(|line| Ok::<_, Infallible>(Event::default().data(line)))).into_response())
}

async fn embed(State(server): Shared, request: extract::Request) -> Answer<Json<Value>> {
    let (place, request) = server.admit(request).await?;
    request.refuse(&["dimensions"])?;
    let is_packed = request.0["encoding_format"] == "base64";
    let (_place, texts) =
        server.aside(place, move |server| request.texts("input", server.embedder()?.tokenizer())).await?;
    let (count, tokens) = (texts.len(), texts.iter().map(|text| text.tokens().len()).sum::<usize>());
    let (client, mut vectors) = unbounded_channel();
    server.send(Job::Embed(texts, client))?;
    let mut data = Vec::new();
    for index in 0..count {
        let vector = next(&mut vectors).await?;
        let packed = || BASE64_STANDARD.encode(Vec::from_iter(vector.iter().flat_map(|element| element.to_le_bytes())));
        let embedding = if is_packed { json!(packed()) } else { json!(vector) };
        data.push(json!({ "object": "embedding", "index": index, "embedding": embedding }));
    }
    let usage = json!({ "prompt_tokens": tokens, "total_tokens": tokens });
    Ok(Json(json!({ "object": "list", "data": data, "model": server.name, "usage": usage })))
}
