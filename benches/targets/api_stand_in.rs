//! Serves lists and watches in the API server's format. A real one would spend more processor time on a
//! thousand writes a second than Berth does on everything else, and the measurement would be of that.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use http_body_util::StreamBody;
use hyper::body::Frame;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};

use crate::support::berth::{RUNTIME, Server};
use crate::support::process::Folder;

const WATCH_LASTS: Duration = Duration::from_secs(25);

struct Resource {
    path: &'static str,
    list: Bytes,
    events: Mutex<mpsc::UnboundedReceiver<Bytes>>,
}

pub struct ApiStandIn {
    url: String,
    pub nodes: mpsc::UnboundedSender<Bytes>,
    pub pods: mpsc::UnboundedSender<Bytes>,
}

pub fn event(kind: &str, object: &Value) -> Bytes {
    format!("{}\n", json!({"type": kind, "object": object})).into()
}

fn list(items: &[Value]) -> Bytes {
    json!({"metadata": {"resourceVersion": "1"}, "items": items})
        .to_string()
        .replacen('{', "{\"kind\":\"ObjectList\",", 1)
        .into()
}

impl ApiStandIn {
    pub fn start(nodes: &[Value], pods: &[Value]) -> Self {
        let resource = |path: &'static str, items: &[Value]| {
            let (sender, receiver) = mpsc::unbounded_channel();
            (sender, Arc::new(Resource { path, list: list(items), events: Mutex::new(receiver) }))
        };
        let ((nodes, node_resource), (pods, pod_resource)) =
            (resource("/api/v1/nodes", nodes), resource("/api/v1/pods", pods));
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).ok();
                let resources = [Arc::clone(&node_resource), Arc::clone(&pod_resource)];
                let service = hyper::service::service_fn(move |request: hyper::Request<_>| {
                    let resource = resources.iter().find(|resource| resource.path == request.uri().path()).cloned();
                    let chunks =
                        answer(resource, request.uri().query().is_some_and(|query| query.contains("watch=true")));
                    std::future::ready(Ok::<_, Infallible>(hyper::Response::new(StreamBody::new(
                        chunks.map(|chunk| Ok::<_, Infallible>(Frame::data(chunk))),
                    ))))
                });
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service),
                );
            }
        });
        Self { url, nodes, pods }
    }

    pub fn berth(&self) -> Server {
        let config = json!({"current-context": "c", "clusters": [{"name": "c", "cluster": {"server": self.url}}], "contexts": [{"name": "c", "context": {"cluster": "c"}}]});
        let folder = Folder::new();
        Server::ready(&["--kubeconfig", &folder.write("kubeconfig", config.to_string())])
    }
}

fn answer(resource: Option<Arc<Resource>>, is_watch: bool) -> futures::stream::BoxStream<'static, Bytes> {
    let next_event = |resource: Arc<Resource>| async {
        let event = resource.events.lock().await.recv().await?;
        Some((event, resource))
    };
    match (resource, is_watch) {
        (Some(resource), true) => {
            futures::stream::unfold(resource, next_event).take_until(tokio::time::sleep(WATCH_LASTS)).boxed()
        }
        (None, true) => futures::stream::pending().take_until(tokio::time::sleep(WATCH_LASTS)).boxed(),
        (resource, false) => {
            futures::stream::iter([resource.map_or_else(|| list(&[]), |resource| resource.list.clone())]).boxed()
        }
    }
}
