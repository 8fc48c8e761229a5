//! A certificate authority for one test.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::process::Folder;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(DnType::CommonName, "test authority");
        Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    /// Writes `NAME.crt` and `NAME.key` for 127.0.0.1, and `NAME.ca`. Returns their paths in that order.
    pub fn issue(&self, folder: &Folder, name: &str) -> [String; 3] {
        self.issue_in(folder, name, "nobody")
    }

    /// To Kubernetes, it is for the user `name` in `group`.
    pub fn issue_in(&self, folder: &Folder, name: &str, group: &str) -> [String; 3] {
        let (key, mut parameters) =
            (KeyPair::generate().unwrap(), CertificateParams::new(["127.0.0.1".to_owned()]).unwrap());
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters.distinguished_name.push(DnType::OrganizationName, group);
        let certificate = parameters.signed_by(&key, &self.0).unwrap();
        [("crt", certificate.pem()), ("key", key.serialize_pem()), ("ca", self.0.pem())]
            .map(|(ending, pem)| folder.write(&format!("{name}.{ending}"), pem))
    }
}
