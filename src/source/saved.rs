//! A cluster from what `--from` names: files, folders, and support bundles, packed or not.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use super::bundle::{self, Extent};
use super::dump::{self, Loader, Strictness};
use super::files;
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::manifest::{InputError, Stream, Tree};
use crate::place::Rules;

/// Of the files in one archive, once they are unpacked.
const MAX_ARCHIVE_BYTES: u64 = 64 << 30;

/// The cluster, and how many files of bundles held nothing of it.
pub fn load(
    paths: &[PathBuf],
    rules: Rules,
    observe: &mut dyn FnMut(Kind, &Tree),
) -> Result<(Cluster, usize), InputError> {
    let mut bundles = Bundles::default();
    let mut cluster =
        dump::load_with(rules, observe, |loader| paths.iter().try_for_each(|path| bundles.add(loader, path)))?;
    if let Some(why) = bundles.extent.missing_pods(&cluster) {
        cluster.set_missing_pods(&why);
    }
    Ok((cluster, bundles.skipped))
}

#[derive(Default)]
struct Bundles {
    extent: Extent,
    skipped: usize,
    unpacked_bytes: u64,
}

impl Bundles {
    fn add(&mut self, loader: &mut Loader<'_>, path: &Path) -> Result<(), InputError> {
        let name = path.to_string_lossy().to_lowercase();
        let open = || File::open(path).map(BufReader::new).map_err(|cause| files::error(path, cause));
        if path.is_dir() {
            self.add_folder(loader, path)
        } else if name.ends_with(".tar.gz") || name.ends_with(".tgz") {
            self.add_tar(loader, path, flate2::bufread::MultiGzDecoder::new(open()?))
        } else if name.ends_with(".tar") {
            self.add_tar(loader, path, open()?)
        } else if name.ends_with(".zip") {
            self.add_zip(loader, path, open()?)
        } else {
            loader.add(files::open(path)?, Strictness::Dump).map(drop)
        }
    }

    fn add_folder(&mut self, loader: &mut Loader<'_>, folder: &Path) -> Result<(), InputError> {
        let paths = files::below(folder)?;
        if !paths.iter().any(|path| bundle::is_in_bundle(path)) {
            let paths = files::manifests(folder, paths)?;
            return paths.iter().try_for_each(|path| loader.add(files::open(path)?, Strictness::Dump).map(drop));
        }
        paths.iter().try_for_each(|path| self.add_file(loader, path, || files::open(path)))
    }

    fn add_tar(&mut self, loader: &mut Loader<'_>, archive: &Path, bytes: impl Read) -> Result<(), InputError> {
        let damaged = |cause: std::io::Error| files::error(archive, format!("cannot unpack it: {cause}"));
        let mut tar = tar::Archive::new(bytes);
        for entry in tar.entries().map_err(damaged)? {
            let entry = entry.map_err(damaged)?;
            if entry.header().entry_type().is_file() {
                let name = entry.path().map_err(damaged)?.into_owned();
                self.add_entry(loader, archive, &name, entry.size(), entry)?;
            }
        }
        // Only the end of a gzip stream shows that none of it is missing.
        std::io::copy(&mut files::limited(tar.into_inner()), &mut std::io::sink()).map(drop).map_err(damaged)
    }

    fn add_zip(&mut self, loader: &mut Loader<'_>, archive: &Path, bytes: BufReader<File>) -> Result<(), InputError> {
        let damaged = |cause: zip::result::ZipError| files::error(archive, format!("cannot unpack it: {cause}"));
        let mut zip = zip::ZipArchive::new(bytes).map_err(damaged)?;
        for position in 0..zip.len() {
            let entry = zip.by_index(position).map_err(damaged)?;
            if entry.is_file() {
                self.add_entry(loader, archive, &entry.mangled_name(), entry.size(), entry)?;
            }
        }
        Ok(())
    }

    fn add_entry(
        &mut self,
        loader: &mut Loader<'_>,
        archive: &Path,
        name: &Path,
        size: u64,
        bytes: impl Read,
    ) -> Result<(), InputError> {
        self.unpacked_bytes = self.unpacked_bytes.saturating_add(size);
        if self.unpacked_bytes > MAX_ARCHIVE_BYTES {
            return Err(files::error(
                archive,
                format!("it unpacks to more than the limit of {} GiB", MAX_ARCHIVE_BYTES >> 30),
            ));
        }
        // macOS adds a hidden file for each one that it packs.
        if name.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
            return Ok(());
        }
        let path = archive.join(name.strip_prefix("/").unwrap_or(name));
        let open = || {
            Stream::read(path.display().to_string(), files::limited(bytes)).map_err(|cause| files::error(&path, cause))
        };
        self.add_file(loader, &path, open)
    }

    fn add_file<'s>(
        &mut self,
        loader: &mut Loader<'_>,
        path: &Path,
        open: impl FnOnce() -> Result<Stream<'s>, InputError>,
    ) -> Result<(), InputError> {
        let strictness = if bundle::holds_nodes_or_pods(path) { Strictness::NodesOrPods } else { Strictness::Other };
        if files::is_manifest(path) {
            self.extent.add(path);
        }
        let is_used = files::is_manifest(path) && loader.add(open()?, strictness)?;
        self.skipped += usize::from(!is_used);
        Ok(())
    }
}
