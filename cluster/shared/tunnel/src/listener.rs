//! Accepts connections from the holders of the key, and from nobody else.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::socket::{self, Backlog};

use crate::{Access, Network, Tunnel};

/// With this many more unfinished handshakes than peers are expected, the oldest is dropped, so
/// strangers cannot lock the owner out.
const SPARE_HANDSHAKES: usize = 256;

/// Listens until it is dropped.
pub struct Listener {
    /// As `host:port`.
    pub address: String,
    socket: Arc<TcpListener>,
}

impl Access {
    /// `welcome` is called, on a thread of its own, for each peer that has proved itself.
    /// `expected` peers may dial at once.
    pub fn listen(
        &self,
        expected: usize,
        welcome: impl Fn(Tunnel) + Send + Sync + 'static,
    ) -> Result<Listener> {
        let (host, socket) = bind(&self.network)?;
        // All nodes of a job dial at once.
        socket::listen(&socket, Backlog::MAXCONN)?;
        let address = format!("{host}:{}", socket.local_addr()?.port());
        let listener = Listener { address, socket: Arc::new(socket) };
        let (access, socket, welcome) = (self.clone(), listener.socket.clone(), Arc::new(welcome));
        thread::spawn(move || {
            let mut unproved: VecDeque<Weak<TcpStream>> = VecDeque::new();
            while Arc::strong_count(&socket) > 1 {
                let Ok((peer, _)) = socket.accept() else {
                    // Out of descriptors, or being dropped.
                    thread::sleep(Duration::from_millis(20));
                    continue;
                };
                unproved.retain(|peer| peer.strong_count() > 0);
                if unproved.len() >= expected + SPARE_HANDSHAKES
                    && let Some(oldest) = unproved.pop_front().and_then(|peer| peer.upgrade())
                {
                    let _ = oldest.shutdown(Shutdown::Both);
                }
                let (peer, access, welcome) = (Arc::new(peer), access.clone(), welcome.clone());
                unproved.push_back(Arc::downgrade(&peer));
                // If there is no thread to be had, the peer is turned away.
                let _ = thread::Builder::new().spawn(move || {
                    let tunnel = peer.try_clone().ok().and_then(|peer| access.admit(peer).ok());
                    drop(peer);
                    tunnel.map(&*welcome)
                });
            }
        });
        Ok(listener)
    }
}

fn bind(network: &Network) -> Result<(String, TcpListener)> {
    let (host, address) = match &network.interface {
        Some(name) => {
            let mut known = nix::ifaddrs::getifaddrs()?.filter(|it| it.interface_name == *name);
            let address = known
                .find_map(|it| Some(it.address?.as_sockaddr_in()?.ip()))
                .with_context(|| format!("there is no interface {name} with an IPv4 address"))?;
            (address.to_string(), address)
        }
        None => (nix::unistd::gethostname()?.to_string_lossy().into(), Ipv4Addr::UNSPECIFIED),
    };
    let (lowest, highest) = network.ports.unwrap_or_default();
    let socket = (lowest..=highest).find_map(|port| TcpListener::bind((address, port)).ok());
    Ok((host, socket.with_context(|| format!("no port from {lowest} to {highest} is free"))?))
}

impl Drop for Listener {
    fn drop(&mut self) {
        // Wakes the thread that waits in accept.
        let _ = socket::shutdown(self.socket.as_raw_fd(), socket::Shutdown::Both);
    }
}
