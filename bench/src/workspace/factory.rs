//! Opens workspaces, all under the same isolation.

use super::arguments::IsolationArguments;
use super::container::{Container, ContainerSpec};
use super::engine::check_engine;
use super::git::{GitFunction, call_git};
use super::handle::{
    Backend, LOCAL_CHECKOUT, LOCAL_TEMP, MARKER_VARIABLE, STATE_DIRECTORY, Workspace,
};
use super::images::ImageManager;
use super::private_paths::{find_tasks_and_runs, list_hidden_paths};
use super::repository_cache::RepositoryCache;
use super::starting_state::prepare_checkout;
use crate::console::print_line;
use crate::dataset::task::{DEFAULT_CHECKOUT_PATH, Task};
use anyhow::{Context, Result, bail, ensure};
use bashloop::cli::options::Options;
use bashloop::cli::setup::{build_host_settings, collect_secrets};
use bashloop::harness::isolation::{IsolationOptions, Variable};
use bashloop::harness::reusable_shell::{ReusableShell, ShellSettings};
use bashloop::harness::sandbox::bubblewrap::{Mount, Sandbox, describe_sandbox_failure};
use bashloop::harness::sandbox::host_view::describe_hidden_programs;
use bashloop::harness::secrets::Secrets;
use bashloop::harness::temp_directory::{TempDirectory, remove_stale_directories};
use bashloop::util::checksum::compute_checksum;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub struct WorkspaceFactory {
    pub isolation: IsolationOptions,
    pub uses_sandbox: bool,
    pub engine_arguments: Vec<String>,
    pub images: ImageManager,
    /// What must be masked in anything that comes out of a workspace.
    pub secrets: Secrets,
    /// The private directories that a sandbox could otherwise see.
    hidden_paths: Vec<PathBuf>,
    repositories: RepositoryCache,
}

impl WorkspaceFactory {
    /// Fails unless `tasks` can be isolated. No task may see `private_paths`, which are canonical.
    pub fn new(
        arguments: &IsolationArguments,
        engine_arguments: Vec<String>,
        tasks: &[&Task],
        private_paths: &[&Path],
    ) -> Result<Self> {
        remove_stale_directories();
        let isolation = IsolationOptions {
            has_network: arguments.network,
            mounts: arguments.mounts.clone(),
            passed_variables: arguments.pass_env.clone(),
        };
        let mut factory = Self {
            secrets: collect_secrets(&Options {
                isolation: isolation.clone(),
                ..Options::default()
            }),
            isolation,
            uses_sandbox: !arguments.no_sandbox,
            engine_arguments,
            images: ImageManager::default(),
            hidden_paths: Vec::new(),
            repositories: RepositoryCache::default(),
        };
        // A task directory may be a link to somewhere else.
        let task_directories =
            tasks.iter().filter_map(|task| task.directory.as_ref()?.canonicalize().ok());
        let private_paths: Vec<PathBuf> =
            private_paths.iter().map(PathBuf::from).chain(task_directories).collect();
        if tasks.iter().any(|task| task.image.is_some()) {
            check_engine()?;
            check_container_mounts(&arguments.mounts, &private_paths)?;
        }
        if factory.uses_sandbox && tasks.iter().any(|task| task.image.is_none()) {
            factory.hidden_paths = list_hidden_paths(&private_paths, &arguments.mounts);
            factory.check_sandbox()?;
        }
        Ok(factory)
    }

    fn check_sandbox(&self) -> Result<()> {
        let root = TempDirectory::create_unique()?;
        if let Err(error) =
            ReusableShell::new(self.prepare_local_directory(&root.path, &self.isolation)?)
                .check_usable()
        {
            let remedy = describe_sandbox_failure(&error);
            return Err(error.context(format!("{remedy}; --no-sandbox runs tasks without one")));
        }
        if let Some(notice) = describe_hidden_programs(&self.isolation.mounts) {
            print_line(&format!("{notice} --mount PATH adds one."));
        }
        Ok(())
    }

    /// Returns a workspace in which `task` has been set up. The same `key` gives the same paths,
    /// and removes what a crash left under that key.
    pub fn open_workspace(&self, task: &Task, key: &Path) -> Result<Workspace> {
        self.open_workspace_with_mount(task, key, None)
    }

    /// Commands also see `mount`, read-only.
    pub fn open_workspace_with_mount(
        &self,
        task: &Task,
        key: &Path,
        mount: Option<&Path>,
    ) -> Result<Workspace> {
        let mut isolation = self.isolation.clone();
        isolation.mounts.extend(mount.map(PathBuf::from));
        let label = compute_checksum(key.as_os_str().as_encoded_bytes());
        let (mut settings, backend) = match &task.image {
            Some(image) => self.start_container(task, image, &label, &isolation)?,
            None => {
                let root = TempDirectory::create_named(&label)?;
                (self.prepare_local_directory(&root.path, &isolation)?, Backend::Local(root))
            }
        };
        // The user's variables come last, and so override the task's.
        settings.exported_variables.splice(..0, task.variables.clone());
        settings.exported_variables.push(Variable::new(MARKER_VARIABLE, &label)?);
        let workspace = Workspace { shell: Rc::new(ReusableShell::new(settings)), backend };
        prepare_checkout(&workspace, task)?;
        if let Backend::Container { container, .. } = &workspace.backend
            && task.setup_needs_network
            && !self.isolation.has_network
        {
            container.disconnect_network().context("cannot disconnect the network")?;
        }
        Ok(workspace)
    }

    /// Prepares a fresh `workspace` for a patch to be extracted from it, and then graded.
    pub fn save_starting_tree(&self, task: &Task, workspace: &Workspace) -> Result<()> {
        let is_plain_directory = call_git(workspace, GitFunction::SaveStartingTree)? == b"plain";
        // A setup may write other bytes in the grading copy.
        if is_plain_directory && task.setup_script.is_none() {
            self.repositories.save_repositories(task, workspace)?;
        }
        Ok(())
    }

    /// Opens a workspace to which a patch can be applied.
    pub fn open_grading_workspace(&self, task: &Task, key: &Path) -> Result<Workspace> {
        let workspace = self.open_workspace(task, key)?;
        if !self.repositories.restore_repositories(task, &workspace)? {
            call_git(&workspace, GitFunction::PrepareGrading)?;
        }
        Ok(workspace)
    }

    fn start_container(
        &self,
        task: &Task,
        image: &str,
        label: &str,
        isolation: &IsolationOptions,
    ) -> Result<(ShellSettings, Backend)> {
        self.images.ensure_image(image)?;
        let spec = ContainerSpec {
            image,
            label,
            checkout_path: &task.checkout_path,
            has_network: self.isolation.has_network || task.setup_needs_network,
            isolation,
            engine_arguments: &self.engine_arguments,
        };
        let container = Container::start_from(&spec)?;
        let settings = container.build_shell_settings(&spec)?;
        Ok((
            settings,
            Backend::Container { container, checkout_path: task.checkout_path.clone().into() },
        ))
    }

    fn prepare_local_directory(
        &self,
        root: &Path,
        isolation: &IsolationOptions,
    ) -> Result<ShellSettings> {
        let checkout = root.join(LOCAL_CHECKOUT);
        let temp_directory = root.join(LOCAL_TEMP);
        let state_directory = root.join(STATE_DIRECTORY);
        for directory in [&checkout, &temp_directory, &state_directory] {
            std::fs::create_dir(directory)?;
        }
        if !self.uses_sandbox {
            let mut settings = build_host_settings(&checkout);
            settings.exported_variables = self.isolation.passed_variables.clone();
            settings
                .exported_variables
                .push(Variable::new("TMPDIR", &temp_directory.to_string_lossy())?);
            return Ok(settings);
        }
        // At its path on the host the checkout would be under /tmp, which models clean up.
        let working_directory = Path::new(DEFAULT_CHECKOUT_PATH);
        let mut mounts: Vec<Mount> = self.hidden_paths.iter().cloned().map(Mount::Empty).collect();
        mounts
            .push(Mount::WritableAt { source: checkout.clone(), target: working_directory.into() });
        mounts.push(Mount::WritableAt {
            source: state_directory,
            target: working_directory.with_file_name(STATE_DIRECTORY),
        });
        let sandbox = Sandbox {
            host_directory: &checkout,
            working_directory,
            temp_directory: &temp_directory,
            options: isolation,
            mounts: &mounts,
            forbidden_files: &[],
        };
        Ok(sandbox.build_settings())
    }
}

/// A container cannot hide a part of a mount.
fn check_container_mounts(mounts: &[PathBuf], private_paths: &[PathBuf]) -> Result<()> {
    for mount in mounts.iter().flat_map(|mount| mount.canonicalize()) {
        let is_revealing = private_paths.iter().any(|path| path.starts_with(&mount));
        ensure!(!is_revealing, "--mount {mount:?} would show the tasks or the output");
        if let Some(path) = find_tasks_and_runs(&mount).first() {
            bail!("--mount {mount:?} would show the task or the run in {path:?}");
        }
    }
    Ok(())
}
