//! Accepts connections, and bounds what any of them can hold: their number, and how slow they may be.

use std::convert::Infallible;
use std::net::IpAddr;
use std::net::Ipv4Addr;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::FutureExt;
use hyper::body::Incoming;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::body::Body;
use tower::{Service, ServiceExt};

use super::delivery::{Deliveries, Delivery};
use super::telemetry::Metrics;
use super::tls::ServerTls;

const MAX_CONNECTIONS: usize = 1024;
const MAX_STREAMS: u32 = 256;
/// For the TLS handshake, and again for the first request's headers.
const START_WITHIN: Duration = Duration::from_secs(10);
/// The scheduler keeps an idle connection for 90 s, and does not retry a call on one that closes under it.
const IDLE: Duration = Duration::from_secs(120);
/// A client that takes no response for this many times `START_WITHIN` is dropped.
const STALLED_TICKS: u32 = 3;
/// Wide enough that no ordinary batch waits for the client to open it.
const STREAM_WINDOW: u32 = 1 << 20;

/// The usual soft limit of 1,024 files would let one listener's clients shut out the others', and the probes.
pub(super) fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = (6 * MAX_CONNECTIONS as u64).min(limit.maximum.unwrap_or(u64::MAX));
    if limit.current.is_some_and(|current| current < wanted) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).ok();
    }
}

/// Any `tower::Service` of HTTP requests that cannot fail. A response may carry a `delivery::Permit`.
pub(super) trait HttpService:
    Service<Request<axum::body::Body>, Response = Response<Body>, Error = Infallible, Future: Send>
    + Clone
    + Send
    + Sync
    + 'static
{
}

impl<S> HttpService for S where
    S: Service<Request<axum::body::Body>, Response = Response<Body>, Error = Infallible, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static
{
}

/// The service that answers each request by `handle`.
pub(super) fn service<T: Send + Sync + 'static, F: Future<Output = Response<Body>> + Send + 'static>(
    state: impl Into<Arc<T>>,
    handle: impl Fn(Arc<T>, Request<axum::body::Body>) -> F + Clone + Send + Sync + 'static,
) -> impl HttpService {
    let state = state.into();
    tower::service_fn(move |request| handle(Arc::clone(&state), request).map(Ok))
}

pub(super) fn routed(router: axum::Router) -> impl HttpService {
    ServiceExt::<Request<axum::body::Body>>::map_response(router, |response: axum::response::Response| {
        response.map(Body::new)
    })
}

/// The other end of a connection. It travels in the extensions of each request.
#[derive(Clone)]
pub(super) struct Peer {
    pub address: IpAddr,
    /// The one that the handshake has verified, as DER.
    pub certificate: Option<Arc<[u8]>>,
}

pub(super) struct Listener {
    name: &'static str,
    socket: TcpListener,
    pub address: SocketAddr,
    tls: Option<ServerTls>,
    metrics: Metrics,
}

pub(super) struct Serving {
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl Serving {
    /// Stops accepting, and waits for the requests that were accepted.
    pub async fn finish(self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Listener {
    pub async fn bind(
        name: &'static str,
        address: SocketAddr,
        tls: Option<ServerTls>,
        metrics: Metrics,
    ) -> std::io::Result<Self> {
        let (socket, address) = socket_for(address)?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let socket = socket.listen(MAX_CONNECTIONS as u32)?;
        Ok(Self { name, address: socket.local_addr()?, socket, tls, metrics })
    }

    pub fn serve(self, runtime: &Handle, service: impl HttpService) -> Serving {
        let (stop, tasks) = (CancellationToken::new(), TaskTracker::new());
        tasks.spawn_on(self.accept(service, stop.clone(), tasks.clone()), runtime);
        Serving { stop, tasks }
    }

    async fn accept(self, service: impl HttpService, stop: CancellationToken, tasks: TaskTracker) {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Some(accepted) = stop.run_until_cancelled(self.socket.accept()).await {
            let Ok((stream, peer)) = accepted else {
                // Out of file descriptors, most likely; some will be free soon.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let Ok(place) = Arc::clone(&places).try_acquire_owned() else {
                self.metrics.refused(self.name, "connections");
                continue;
            };
            let (name, tls, metrics, service, stop) =
                (self.name, self.tls.clone(), self.metrics.clone(), service.clone(), stop.clone());
            tasks.spawn(async move {
                if let Err(reason) = secure_and_serve(stream, peer.ip().to_canonical(), tls, service, stop).await {
                    metrics.refused(name, reason);
                }
                drop(place);
            });
        }
    }
}

/// The error is why the client was turned away.
async fn secure_and_serve(
    stream: TcpStream,
    address: IpAddr,
    tls: Option<ServerTls>,
    service: impl HttpService,
    stop: CancellationToken,
) -> Result<(), &'static str> {
    stream.set_nodelay(true).ok();
    let Some(tls) = tls else {
        return serve_connection(stream, Peer { address, certificate: None }, service, stop).await;
    };
    match tokio::time::timeout(START_WITHIN, tls.acceptor().accept(stream)).await {
        Ok(Ok(stream)) => {
            let leaf = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
            let certificate = leaf.map(|der| der.as_ref().into());
            serve_connection(stream, Peer { address, certificate }, service, stop).await
        }
        Ok(Err(cause)) => {
            tracing::debug!(%cause, "a TLS handshake failed");
            Err("tls")
        }
        Err(_) => Err("slow_client"),
    }
}

async fn serve_connection(
    io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    peer: Peer,
    service: impl HttpService,
    stop: CancellationToken,
) -> Result<(), &'static str> {
    let (has_asked, deliveries) = (AtomicBool::new(false), Arc::new(Deliveries::default()));
    let service = hyper::service::service_fn(|mut request: Request<Incoming>| {
        has_asked.store(true, Relaxed);
        request.extensions_mut().insert(peer.clone());
        let (response, deliveries) =
            (service.clone().oneshot(request.map(axum::body::Body::new)), Arc::clone(&deliveries));
        async move { response.await.map(|response| Delivery::of(response, deliveries)) }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(IDLE).max_concurrent_streams(MAX_STREAMS);
    builder
        .http2()
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(4 * STREAM_WINDOW)
        .max_frame_size(1 << 18);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(io), service));
    let mut stopping = pin!(stop.cancelled());
    let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + START_WITHIN, START_WITHIN);
    let (mut is_stopping, mut stalled) = (false, 0);
    loop {
        tokio::select! {
            biased;
            _ = &mut connection => return Ok(()),
            () = &mut stopping, if !is_stopping => {
                is_stopping = true;
                connection.as_mut().graceful_shutdown();
            }
            _ = ticks.tick() => {
                stalled = if deliveries.have_stalled() { stalled + 1 } else { 0 };
                if stalled >= STALLED_TICKS || (is_stopping && !has_asked.load(Relaxed)) {
                    return Err("slow_client");
                }
                // A gRPC channel that was opened ahead of use is told to go, and dials again when it has a call.
                if !has_asked.load(Relaxed) {
                    is_stopping = true;
                    connection.as_mut().graceful_shutdown();
                }
            }
        }
    }
}

/// `[::]` stands for every address of both families, as in Go. A kernel may have no IPv6 at all.
fn socket_for(address: SocketAddr) -> std::io::Result<(TcpSocket, SocketAddr)> {
    if address.is_ipv4() {
        return Ok((TcpSocket::new_v4()?, address));
    }
    match TcpSocket::new_v6() {
        Ok(socket) => {
            rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
            Ok((socket, address))
        }
        Err(_) if address.ip().is_unspecified() => socket_for((Ipv4Addr::UNSPECIFIED, address.port()).into()),
        Err(cause) => Err(cause),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_socket_for_every_address_takes_ipv4_too() {
        let (socket, address) = super::socket_for("[::]:9464".parse().unwrap()).unwrap();
        assert!(address.ip().is_unspecified() && address.port() == 9464);
        assert!(address.is_ipv4() || !rustix::net::sockopt::ipv6_v6only(&socket).unwrap());
    }
}
