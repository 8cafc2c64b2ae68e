//! Pulling, a pull limit and `--remove-images`, against a real registry that runs on loopback.

use crate::bench_support::*;
use crate::bench_tasks::with_grader;
use crate::server::{Api, Server};
use crate::support::*;
use serde_json::json;
use std::io::{Read, Write};
use std::mem::DropGuard;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// A small image: bash, git and the programs that the bench's scripts use, with their libraries.
const BUILD_ROOT: &str = r#"mkdir -p /new/{usr/bin,usr/lib,usr/lib64,tmp,root,etc,testbed}; cd /new
    ln -s usr/{bin,lib,lib64} .; cp /etc/{passwd,group} etc; echo broken >testbed/state
    for name in bash git cat chmod cp cut find grep mkdir mv rm sed sleep sort tee tr; do
        cp -L /usr/bin/$name usr/bin
        for library in $(ldd /usr/bin/$name | grep -o '/[^ ]*'); do install -D $library .$library; done
    done; tar -c ."#;

fn start_registry(site: &Site) -> (Running, SocketAddr) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let storage = json!({"filesystem": {"rootdirectory": site.path("registry")}});
    let config =
        json!({"version": "0.1", "storage": storage, "http": {"addr": address.to_string()}});
    let config_path = site.write("registry.yml", config.to_string());
    let registry = start(site.command("docker-registry").args(["serve", &config_path]));
    wait_until("the registry listens", || TcpStream::connect(address).is_ok());
    (registry, address)
}

/// Forwards to `registry`, but answers as Docker Hub does at its pull limit while `is_limited`.
fn start_limiter(registry: SocketAddr, is_limited: Arc<AtomicBool>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let serve = move |mut client: TcpStream, is_limited: bool| -> std::io::Result<()> {
        if is_limited {
            let mut head = [0; 4096];
            let length = client.read(&mut head)?;
            let is_pull = String::from_utf8_lossy(&head[..length]).contains("/manifests/");
            let status = if is_pull { "429 Too Many Requests" } else { "200 OK" };
            let body = r#"{"errors":[{"code":"TOOMANYREQUESTS","message":"You have reached your pull rate limit."}]}"#;
            return write!(
                client,
                "HTTP/1.1 {status}\r\nContent-Type: application/json\r\nRetry-After: 0\r\nConnection: close\r\n\r\n{body}"
            );
        }
        let upstream = TcpStream::connect(registry)?;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::io::copy(&mut &upstream, &mut &client)
                    .and_then(|_| client.shutdown(Shutdown::Both))
            });
            std::io::copy(&mut &client, &mut &upstream)
                .and_then(|_| upstream.shutdown(Shutdown::Both))
        })
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let is_limited = is_limited.load(Ordering::Relaxed);
            std::thread::spawn(move || serve(client, is_limited).ok());
        }
    });
    address
}

fn list_images(engine: &str, registry_name: &str) -> Vec<String> {
    let output =
        Command::new(engine).args(["images", "--format", "{{.Repository}}"]).output().unwrap();
    let names = String::from_utf8(output.stdout).unwrap();
    names.lines().filter(|name| name.starts_with(registry_name)).map(String::from).collect()
}

/// `engine_command` is shell text that starts the engine.
fn check_engine(engine_command: &str) {
    let site = with_grader(&[]);
    let (_registry, registry_address) = start_registry(&site);
    let is_limited = Arc::new(AtomicBool::new(false));
    let name = start_limiter(registry_address, is_limited.clone()).to_string();
    site.write(
        "registries.conf",
        format!("[[registry]]\nlocation = \"{name}\"\ninsecure = true\n"),
    );
    // Podman's default limits are above what a nested container may set.
    site.write(
        "containers.conf",
        "[containers]\ndefault_ulimits = [\"nofile=1024:1024\", \"nproc=4096:4096\"]\n",
    );
    let engine =
        site.folder.program("engine", &format!("site={}\n{engine_command} \"$@\"", site.path("")));
    let ids = ["mine", "r1", "r2", "r3", "r4"];
    site.sh(&format!(
        "docker run --rm --pull never --network none {BASE} bash -ec {} >root.tar",
        quote(BUILD_ROOT)
    ));
    for id in ids {
        let image = format!("{registry_address}/{id}");
        site.sh(&format!("docker import -c 'ENV PATH=/usr/bin' -c 'LABEL id={id}' root.tar {image}; docker push {image}; docker rmi {image}"));
    }
    site.sh(&format!("../engine pull -q {name}/mine"));
    let _images =
        DropGuard::new(&site, |site| drop(site.sh(&format!("../engine rmi {name}/mine"))));
    site.rows(&ids.map(|id| row(id, json!({}))));

    let peak_count = Arc::new(AtomicUsize::new(0));
    let server = Server::with(Api::Chat, {
        let (engine, name, peak_count) = (engine.clone(), name.clone(), peak_count.clone());
        move |request| {
            peak_count.fetch_max(list_images(&engine, &name).len(), Ordering::Relaxed);
            solve(request)
        }
    });
    is_limited.store(true, Ordering::Relaxed);
    let words = format!("rows.jsonl -w 2 --repeat 2 --remove-images --image {name}/{{id}}");
    let batch = start(&mut site.served(&words, &server));
    // Any other failure would end a pull at its third try.
    wait_until("the limit is waited out", || {
        batch.printed("stderr").contains("Retrying in 4s. This is a pull limit")
    });
    is_limited.store(false, Ordering::Relaxed);
    let finished = batch.finish();
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
    assert_eq!(site.figure("out", "resolved"), "10");
    assert!((2..=3).contains(&peak_count.load(Ordering::Relaxed)), "{peak_count:?}");
    assert_eq!(list_images(&engine, &name), [format!("{name}/mine")]);

    site.sh("for id in mine r1; do echo >>out/$id/patch.diff; done");
    let listing_path = site.path("images-while-grading");
    site.sh(&format!("sed -i '1a {engine} images >>{listing_path}' ../grader"));
    exits(0, &mut site.bench("grade out --remove-images"));
    assert_has(&site.read("images-while-grading"), &format!("{name}/r1"));
    assert_eq!(list_images(&engine, &name), [format!("{name}/mine")]);
}

#[test]
#[ignore = "needs Docker and docker-registry"]
fn docker_pulls_waits_out_a_limit_and_removes_only_its_own_images() {
    check_engine("exec docker");
}

#[test]
#[ignore = "needs Docker, Podman as root and docker-registry"]
fn podman_pulls_waits_out_a_limit_and_removes_only_its_own_images() {
    check_engine(
        "CONTAINERS_CONF=$site/containers.conf CONTAINERS_REGISTRIES_CONF=$site/registries.conf \
        exec podman --root $site/podman \
        --runroot /run/bashloop-test-podman --runtime runc --storage-driver vfs --cgroup-manager cgroupfs --events-backend none",
    );
}
