//! The owner-only file that admits to an allocation, and dialling with it.

use std::fs::{File, OpenOptions};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::version::TLS13;
use rustls::{ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection};
use serde::{Deserialize, Serialize};

use crate::{Network, Tunnel, pump};

/// In the certificate. Machines are known by their key, not by their name.
const NAME: &str = "haloscope";

#[derive(Serialize, Deserialize)]
struct Stored {
    network: Network,
    certificate: Vec<u8>,
    key: Vec<u8>,
}

#[derive(Clone)]
pub struct Access {
    pub network: Network,
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
}

impl Access {
    /// Writes a fresh key to a new file.
    pub fn create(path: &Path, network: Network) -> Result<()> {
        // The lead shakes hands with every node, and rcgen's usual P-384 costs many times as much.
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
        let signed = rcgen::CertificateParams::new([NAME.to_owned()])?.self_signed(&pair)?;
        let (certificate, key) = (signed.der().to_vec(), pair.serialize_der());
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
        let text = serde_json::to_vec(&Stored { network, certificate, key })?;
        file.and_then(|mut file| std::io::Write::write_all(&mut file, &text))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn read(path: &Path) -> Result<Access> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(
            file.metadata()?.mode() & 0o077 == 0,
            "other users can read or change {}, so its key is not used",
            path.display()
        );
        let stored: Stored = serde_json::from_reader(std::io::BufReader::new(file))
            .with_context(|| format!("{} is damaged", path.display()))?;
        let certificate = CertificateDer::from(stored.certificate);
        let key = || PrivatePkcs8KeyDer::from(stored.key.clone()).into();
        let mut trusted = RootCertStore::empty();
        trusted.add(certificate.clone())?;
        #[allow(
            deprecated,
            reason = "ring is not post-quantum, which keys of a day can do without"
        )]
        let ring = Arc::new(CryptoProvider {
            // In place of P-384, as for the key.
            kx_groups: vec![ring::kx_group::X25519],
            ..ring::default_provider()
        });
        let clients =
            WebPkiClientVerifier::builder_with_provider(trusted.clone().into(), ring.clone());
        let mut server = ServerConfig::builder_with_provider(ring.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(clients.build()?)
            .with_single_cert(vec![certificate.clone()], key())?;
        server.send_tls13_tickets = 0;
        let client = ClientConfig::builder_with_provider(ring)
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(trusted)
            .with_client_auth_cert(vec![certificate], key())?;
        Ok(Access { network: stored.network, client: client.into(), server: server.into() })
    }

    /// Connects to `host:port`.
    pub fn dial(&self, address: &str) -> Result<Tunnel> {
        // A machine's own name need not resolve.
        let own = format!("{}:", nix::unistd::gethostname()?.to_string_lossy());
        let local = address.strip_prefix(&own).map(|port| format!("127.0.0.1:{port}"));
        let mut outcome = Err(anyhow!("it has no IPv4 address"));
        for place in local.as_deref().unwrap_or(address).to_socket_addrs()? {
            if place.is_ipv4() && outcome.is_err() {
                outcome = TcpStream::connect_timeout(&place, self.network.silence)
                    .and_then(|socket| socket.set_nodelay(true).map(|()| socket))
                    .map_err(anyhow::Error::from)
                    .and_then(|socket| self.dial_over(socket.into()));
            }
        }
        outcome
    }

    /// Connects through a socket that already leads to the listener, such as ssh's.
    pub fn dial_over(&self, socket: OwnedFd) -> Result<Tunnel> {
        let tls = ClientConnection::new(self.client.clone(), NAME.try_into()?)?;
        pump::start(tls.into(), socket, self.network.silence)
    }

    pub(crate) fn admit(&self, socket: TcpStream) -> Result<Tunnel> {
        socket.set_nodelay(true)?;
        let tls = ServerConnection::new(self.server.clone())?;
        pump::start(tls.into(), socket.into(), self.network.silence)
    }
}
