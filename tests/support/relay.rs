//! Passes bytes between a client and a server on loopback. It counts them, and can hold them up or drop them.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use super::until;

pub struct Relay {
    pub address: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    streams: Mutex<Vec<TcpStream>>,
    is_down: AtomicBool,
    /// From the server.
    bytes: AtomicUsize,
    /// No more is passed on once `bytes` is past this, unless it is 0.
    holds_at: AtomicUsize,
}

impl Relay {
    pub fn to(url: &str) -> Self {
        Self::start(url, |_| {})
    }

    /// A SOCKS5 proxy that leads to `url`, whatever its client asks for.
    pub fn socks5(url: &str) -> Self {
        Self::start(url, |client| {
            for answer in [&[5, 0][..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
                let mut asked = [0; 300];
                assert!(client.read(&mut asked).unwrap() > 0 && asked[0] == 5);
                client.write_all(answer).unwrap();
            }
        })
    }

    /// The same for an HTTP proxy.
    pub fn tunnel(url: &str) -> Self {
        Self::start(url, |client| {
            let mut asked = [0; 1000];
            assert!(client.read(&mut asked).unwrap() > 0 && asked.starts_with(b"CONNECT "));
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        })
    }

    fn start(url: &str, greet: fn(&mut TcpStream)) -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(State::default()));
        let relay = Self { address: listener.local_addr().unwrap().to_string(), state: Arc::clone(&state) };
        let target = url.rsplit('/').next().unwrap().to_owned();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten().filter(|_| !state.is_down.load(Relaxed)) {
                let Ok(server) = TcpStream::connect(&target) else { continue };
                greet(&mut client);
                let [from_client, from_server, kept] = [&client, &server, &client].map(|own| own.try_clone().unwrap());
                state.streams.lock().unwrap().push(kept);
                let counted = Arc::clone(&state);
                std::thread::spawn(move || pass(from_client, server, &State::default()));
                std::thread::spawn(move || pass(from_server, client, &counted));
            }
        });
        relay
    }

    /// How many have come from the server since the last call.
    pub fn take_bytes(&self) -> usize {
        self.state.bytes.swap(0, Relaxed)
    }

    pub fn drop_connections(&self) {
        for stream in self.state.streams.lock().unwrap().drain(..) {
            stream.shutdown(Shutdown::Both).ok();
        }
    }

    pub fn set_down(&self, is_down: bool) {
        self.state.is_down.store(is_down, Relaxed);
        self.drop_connections();
    }

    /// Runs `client`, and holds its answers up after this many `bytes` while `meanwhile` runs.
    pub fn holding<T: Send>(&self, bytes: usize, client: impl FnOnce() -> T + Send, meanwhile: impl FnOnce()) -> T {
        self.take_bytes();
        self.state.holds_at.store(bytes, Relaxed);
        std::thread::scope(|scope| {
            let client = scope.spawn(client);
            until("an answer to be held up", || self.state.bytes.load(Relaxed) > bytes);
            meanwhile();
            self.state.holds_at.store(0, Relaxed);
            client.join().unwrap()
        })
    }
}

fn pass(mut from: TcpStream, mut to: TcpStream, state: &State) {
    to.set_nodelay(true).ok();
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let total = state.bytes.fetch_add(length, Relaxed) + length;
        until("the relay to go on", || !(1..total).contains(&state.holds_at.load(Relaxed)));
        if to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    to.shutdown(Shutdown::Both).ok();
}
