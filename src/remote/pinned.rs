//! TLS to a server that has made its own certificate.
//!
//! A chain node's certificate calls itself an authority, so the usual checks refuse it for a server
//! even when it is given as a root. Here the server must show that very certificate, and prove that
//! it has the key. Names and dates do not matter then, so neither does a wrong clock.

use std::{
    io::{self, Read, Write},
    net::Ipv4Addr,
    sync::Arc,
};

use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, SignatureScheme,
    StreamOwned,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use ureq::{
    Agent,
    config::Config,
    unversioned::{
        resolver::DefaultResolver,
        transport::{
            Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, TcpConnector,
            Transport, TransportAdapter,
        },
    },
};

use crate::{Error, Result};

#[derive(Debug)]
struct Pin {
    certificate: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

/// Puts TLS on a TCP connection. The HTTP client's own connector takes no verifier of ours.
#[derive(Debug)]
struct PinnedConnector(Arc<ClientConfig>);

struct PinnedTransport {
    tls: StreamOwned<ClientConnection, TransportAdapter>,
    buffers: LazyBuffers,
}

/// An HTTP client that speaks only to the holder of `certificate`, which is in PEM.
pub(super) fn agent(config: Config, certificate: &[u8]) -> Result<Agent> {
    let mistake = |cause: &dyn std::fmt::Display| {
        Error::Settings(format!("that is no certificate in PEM: {cause}"))
    };
    let certificate = CertificateDer::from_pem_slice(certificate).map_err(|it| mistake(&it))?;
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let pin = Pin { certificate, algorithms: provider.signature_verification_algorithms };
    let tls = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(pin))
        .with_no_client_auth();
    let connector = ().chain(TcpConnector::default()).chain(PinnedConnector(Arc::new(tls)));
    Ok(Agent::with_parts(config, connector, DefaultResolver::default()))
}

/// Whether a request failed because the server's certificate was refused.
pub(super) fn is_about_certificate(error: &ureq::Error) -> bool {
    let tls_error = match error {
        ureq::Error::Io(error) => error.get_ref().and_then(|cause| cause.downcast_ref()),
        ureq::Error::Rustls(error) => Some(error),
        _ => None,
    };
    matches!(tls_error, Some(rustls::Error::InvalidCertificate(_)))
}

impl ServerCertVerifier for Pin {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if *shown != self.certificate {
            return Err(CertificateError::UnknownIssuer.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl<Tcp: Transport> Connector<Tcp> for PinnedConnector {
    type Out = PinnedTransport;

    fn connect(
        &self,
        details: &ConnectionDetails<'_>,
        tcp: Option<Tcp>,
    ) -> Result<Option<PinnedTransport>, ureq::Error> {
        let Some(tcp) = tcp else { return Ok(None) };
        // The name only lets a proxy choose a certificate. For an address, TLS sends none.
        let name = ServerName::try_from(details.uri.host().unwrap_or_default().to_owned());
        let name = name.unwrap_or_else(|_| Ipv4Addr::UNSPECIFIED.into());
        // The handshake happens in the first write, under that write's timeout.
        let tls = StreamOwned::new(
            ClientConnection::new(self.0.clone(), name)?,
            TransportAdapter::new(tcp.boxed(), details.current_time.clone()),
        );
        let config = details.config;
        let buffers = LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size());
        Ok(Some(PinnedTransport { tls, buffers }))
    }
}

impl Transport for PinnedTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, bytes: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.tls.sock.set_timeout(timeout);
        self.tls.write_all(&self.buffers.output()[..bytes])?;
        Ok(self.tls.flush()?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.tls.sock.set_timeout(timeout);
        let bytes = self.tls.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(bytes);
        Ok(bytes > 0)
    }

    fn is_open(&mut self) -> bool {
        self.tls.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}

impl std::fmt::Debug for PinnedTransport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PinnedTransport").finish_non_exhaustive()
    }
}
