//! Small servers on loopback that stand in for proxies and issuers, and the certificates that they need.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;

use crate::support::Client;

/// Writes `NAME.key` and a self-signed `NAME.crt` in the client's home. `key` is an argument of `-newkey`.
pub fn self_signed(client: &Client, name: &str, key: &str, subject_name: &str) {
    let request = format!("req -x509 -nodes -newkey {key} -subj /CN={name} -addext subjectAltName={subject_name}");
    client.program("openssl").words(&request).words(&format!("-keyout {name}.key -out {name}.crt")).run().ok();
}

pub const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";

/// A request's first line and headers, and its body.
#[derive(Clone, Debug, Default)]
pub struct Asked {
    pub head: String,
    pub body: String,
}

impl Asked {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    fn read(stream: &mut impl BufRead) -> io::Result<Self> {
        let mut asked = Self::default();
        while !asked.head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut asked.head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let length = asked.header("content-length").map_or(0, |length| length.parse().unwrap());
        stream.take(length).read_to_string(&mut asked.body)?;
        Ok(asked)
    }
}

/// It serves until the tests end.
pub struct Stub {
    pub address: SocketAddr,
    log: Arc<Mutex<Vec<Asked>>>,
}

impl Stub {
    fn start(serve: impl Fn(TcpStream, &Mutex<Vec<Asked>>) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let stub = Self { address: listener.local_addr().unwrap(), log: Arc::default() };
        let shared = Arc::new((serve, stub.log.clone()));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = shared.clone();
                std::thread::spawn(move || shared.0(stream, &shared.1));
            }
        });
        stub
    }

    /// The requests since this was last called.
    pub fn take(&self) -> Vec<Asked> {
        std::mem::take(&mut self.log.lock().unwrap())
    }

    /// Answers with a status and JSON, under a certificate that it leaves in the client's home as `stub.crt`.
    pub fn https(client: &Client, answer: impl Fn(&Asked) -> (u16, Value) + Send + Sync + 'static) -> Self {
        self_signed(client, "stub", P256, "IP:127.0.0.1");
        let chain = vec![CertificateDer::from_pem_file(client.home().join("stub.crt")).unwrap()];
        let key = PrivateKeyDer::from_pem_file(client.home().join("stub.key")).unwrap();
        #[allow(deprecated, reason = "it uses ring, as the product does")]
        let tls = Arc::new(rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key).unwrap());
        Self::start(move |socket, log| {
            let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(tls.clone()).unwrap(), socket);
            let asked = Asked::read(&mut BufReader::new(&mut stream))?;
            log.lock().unwrap().push(asked.clone());
            let (code, body) = answer(&asked);
            let head = "Content-Type: application/json\r\nConnection: close\r\nContent-Length";
            write!(stream, "HTTP/1.1 {code} Stub\r\n{head}: {}\r\n\r\n{body}", body.to_string().len())?;
            stream.flush()
        })
    }

    /// An HTTP and SOCKS proxy that takes everything to `upstream`, whatever host was asked for.
    pub fn proxy(upstream: &str) -> Self {
        let upstream: SocketAddr = upstream.rsplit('/').next().unwrap().parse().unwrap();
        Self::start(move |mut client, log| {
            let (mut reader, mut server) = (BufReader::new(client.try_clone()?), TcpStream::connect(upstream)?);
            let is_socks = reader.fill_buf()?.starts_with(&[5]);
            let asked = if is_socks { greet_socks(&mut reader, &mut client)? } else { Asked::read(&mut reader)? };
            log.lock().unwrap().push(asked.clone());
            if asked.head.starts_with("CONNECT") {
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            } else if !is_socks {
                server.write_all(asked.head.as_bytes())?;
            }
            let mut to_server = server.try_clone()?;
            std::thread::spawn(move || (io::copy(&mut reader, &mut to_server), to_server.shutdown(Shutdown::Both)));
            io::copy(&mut server, &mut client)?;
            client.shutdown(Shutdown::Both)
        })
    }
}

/// Demands a password and a host's name, and gives them as `SOCKS name:password host`.
fn greet_socks(from: &mut impl Read, to: &mut impl Write) -> io::Result<Asked> {
    // Each field that matters is some fixed bytes, a length and a text.
    let mut field = |fixed: usize, trailing: usize| {
        let mut head = vec![0; fixed + 1];
        from.read_exact(&mut head)?;
        let mut text = vec![0; usize::from(head[fixed]) + trailing];
        from.read_exact(&mut text)?;
        io::Result::Ok(String::from_utf8_lossy(&text[..text.len() - trailing]).into_owned())
    };
    field(1, 0)?;
    to.write_all(&[5, 2])?;
    let (name, password) = (field(1, 0)?, field(0, 0)?);
    to.write_all(&[1, 0])?;
    let host = field(4, 2)?;
    to.write_all(&[5, 0, 0, 1, 127, 0, 0, 1, 0, 0])?;
    Ok(Asked { head: format!("SOCKS {name}:{password} {host}"), body: String::new() })
}
