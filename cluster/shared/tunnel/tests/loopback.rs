//! Real TLS over the loopback interface.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use haloscope_tunnel::{Access, Listener, Network, Tunnel};

const SILENCE: Duration = Duration::from_secs(2);

fn network() -> Network {
    Network { interface: Some("lo".into()), ports: None, silence: SILENCE }
}

fn access() -> Access {
    let folder = tempfile::tempdir().unwrap();
    Access::create(&folder.path().join("key"), network()).unwrap();
    Access::read(&folder.path().join("key")).unwrap()
}

fn listen(access: &Access) -> (Listener, Receiver<Tunnel>) {
    let (sender, admitted) = mpsc::channel();
    (access.listen(1, move |tunnel| sender.send(tunnel).unwrap()).unwrap(), admitted)
}

fn read_all(mut stream: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

/// A stretch of network that keeps what passes towards the listener, and can be cut.
#[derive(Default)]
struct Cable {
    seen: Mutex<Vec<u8>>,
    is_cut: AtomicBool,
}

fn dial_by_cable(access: &Access, listener: &Listener) -> (Tunnel, Arc<Cable>) {
    let (ours, mut near) = UnixStream::pair().unwrap();
    let mut far = TcpStream::connect(&listener.address).unwrap();
    let mut back = (far.try_clone().unwrap(), near.try_clone().unwrap());
    thread::spawn(move || std::io::copy(&mut back.0, &mut back.1));
    let cable = Arc::new(Cable::default());
    let shared = cable.clone();
    thread::spawn(move || {
        let mut bytes = [0; 4096];
        while let Ok(length @ 1..) = near.read(&mut bytes) {
            if !shared.is_cut.load(Ordering::Relaxed) {
                shared.seen.lock().unwrap().extend(&bytes[..length]);
                let _ = far.write_all(&bytes[..length]);
            }
        }
    });
    (access.dial_over(ours.into()).unwrap(), cable)
}

#[test]
fn a_reader_that_holds_a_flood_back_loses_nothing() {
    let access = access();
    let (listener, admitted) = listen(&access);
    let mut dialled = access.dial(&listener.address).unwrap().stream;
    let sent: Vec<u8> = (0..12_000_000u32).map(|index| (index % 251) as u8).collect();
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            dialled.write_all(&sent).unwrap();
            dialled.shutdown(Shutdown::Write).unwrap();
            read_all(&dialled)
        });
        let mut tunnel = admitted.recv().unwrap();
        thread::sleep(SILENCE * 2);
        assert!(read_all(&tunnel.stream) == sent);
        tunnel.stream.write_all(b"thanks").unwrap();
        drop(tunnel);
        assert_eq!(writer.join().unwrap(), b"thanks");
    });
}

#[test]
fn the_cable_shows_nothing_and_its_loss_is_noticed() {
    let access = access();
    let (listener, admitted) = listen(&access);
    let (mut dialled, cable) = dial_by_cable(&access, &listener);
    dialled.stream.write_all(b"a secret").unwrap();
    let mut tunnel = admitted.recv().unwrap();
    tunnel.stream.read_exact(&mut [0; 8]).unwrap();
    assert!(!cable.seen.lock().unwrap().windows(6).any(|bytes| bytes == b"secret"));

    cable.is_cut.store(true, Ordering::Relaxed);
    assert_eq!(read_all(&tunnel.stream), b"");
    assert_eq!(tunnel.health.silent_for(), Some(SILENCE));
}

#[test]
fn strangers_are_not_admitted_and_cannot_keep_the_owner_out() {
    let owner = access();
    let (listener, admitted) = listen(&owner);
    assert!(access().dial(&listener.address).is_err());
    let connect = |_| TcpStream::connect(&listener.address).unwrap();
    let mut idlers: Vec<_> = (0..270).map(connect).collect();
    idlers[269].write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();

    owner.dial(&listener.address).unwrap().stream.write_all(b"owner").unwrap();
    assert_eq!(read_all(admitted.recv().unwrap().stream), b"owner");
    assert!(admitted.try_recv().is_err());
}

#[test]
fn no_expected_peer_is_dropped_when_all_dial_at_once() {
    const NODES: usize = 300;
    let access = access();
    let (sender, admitted) = mpsc::channel();
    let listener = access.listen(NODES, move |tunnel| drop(sender.send(tunnel))).unwrap();
    let connect = |_| TcpStream::connect(&listener.address).unwrap();
    let mut nodes: Vec<_> = (0..NODES).map(connect).collect();
    // Once the last is in, the listener has had all the others before it.
    for node in [nodes.pop().unwrap(), nodes.swap_remove(0)] {
        let _tunnel = access.dial_over(node.into()).unwrap();
        admitted.recv_timeout(SILENCE).unwrap();
    }
}

#[test]
fn a_key_that_others_can_read_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("key");
    Access::create(&path, network()).unwrap();
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
    assert!(Access::read(&path).is_err_and(|error| error.to_string().contains("other users")));
}
