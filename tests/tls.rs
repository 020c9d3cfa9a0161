//! A chain node's own certificate. The `openssl` program makes it as a chain node does: with a P-521
//! key, and marked as an authority.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::Command,
    sync::Arc,
    thread,
};

use rustls::{
    ServerConfig, ServerConnection, StreamOwned,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};
use sealkv_testkit::sandbox::Sandbox;

/// Writes `NAME.cert` and `NAME.key`.
fn make_certificate(sandbox: &Sandbox, name: &str) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-521 -sha512 -nodes -subj /CN=elsewhere \
         -addext basicConstraints=critical,CA:TRUE -keyout {name}.key -out {name}.cert"
    );
    let mut openssl = Command::new("openssl");
    let made = openssl.args(arguments.split(' ')).current_dir(sandbox.path("")).output();
    assert!(made.expect("this test needs the openssl program").status.success());
}

/// Starts a chain node at height 7, which shows one certificate and signs with one key. It ends
/// with the process.
fn serve(
    sandbox: &Sandbox,
    (certificate, key): (&str, &str),
    version: &'static rustls::SupportedProtocolVersion,
) -> String {
    let certificate = CertificateDer::from_pem_slice(&sandbox.read(certificate)).unwrap();
    let key = PrivateKeyDer::from_pem_slice(&sandbox.read(key)).unwrap();
    let key = CertifiedKey::new(vec![certificate], aws_lc_rs::sign::any_ecdsa_type(&key).unwrap());
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_protocol_versions(&[version]).unwrap().with_no_client_auth();
    let config = Arc::new(config.with_cert_resolver(Arc::new(SingleCertAndKey::from(key))));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let tls = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
            let mut tls = BufReader::new(tls);
            // A request ends with its JSON object, which holds no other.
            while tls.skip_until(b'}').is_ok_and(|bytes| bytes > 0) {
                let reply = "HTTP/1.1 200 OK\r\ncontent-length: 12\r\n\r\n{\"result\":7}";
                tls.get_mut().write_all(reply.as_bytes()).unwrap();
            }
        }
    });
    url
}

#[test]
fn only_the_holder_of_the_pinned_certificate_is_believed() {
    let sandbox = Sandbox::new();
    ["rpc", "other"].into_iter().for_each(|name| make_certificate(&sandbox, name));
    sandbox.ok("put a v");
    let height_from = |url: &str, setting: &str| {
        sandbox.configure(&format!("[chain]\nurl = '{url}'\n{setting}"));
        let finished = sandbox.run("--json checkpoint").ok();
        (finished.json()["height"].as_u64().unwrap(), finished.stderr)
    };
    let pin = "certificate_file = '../rpc.cert'";
    for version in [&TLS13, &TLS12] {
        let honest = serve(&sandbox, ("rpc.cert", "rpc.key"), version);
        assert_eq!(height_from(&honest, pin), (7, String::new()));
        for (url, setting) in [
            (honest, ""),
            (serve(&sandbox, ("other.cert", "other.key"), version), pin),
            (serve(&sandbox, ("rpc.cert", "other.key"), version), pin),
        ] {
            let (height, warning) = height_from(&url, setting);
            assert!(height == 0 && warning.contains("chain.certificate_file"), "{warning}");
        }
    }
}

#[test]
fn a_certificate_may_be_saved_in_any_way_but_must_be_one() {
    let sandbox = Sandbox::new();
    make_certificate(&sandbox, "rpc");
    let url = serve(&sandbox, ("rpc.cert", "rpc.key"), &TLS13);
    let configure = |url: &str, file: &str| {
        sandbox.configure(&format!("chain = {{ url = '{url}', certificate_file = '../{file}' }}"));
    };
    let text = String::from_utf8(sandbox.read("rpc.cert")).unwrap();
    sandbox.write("saved.cert", format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n")));
    configure(&url, "saved.cert");
    assert_eq!(sandbox.json("checkpoint")["height"], 7);
    configure(&url, "rpc.key");
    sandbox.run("checkpoint").says(2, "no certificate in PEM");
    configure(&url.replace("https", "http"), "rpc.cert");
    sandbox.run("checkpoint").says(2, "needs an https URL");
}
