# shellcheck shell=bash
# Sourced after tools.sh: provides helm and kubectl, for the chart's lint and tests.

# shellcheck disable=SC2154 # tools.sh sets $tools.
need_helm() {
  if [ ! -e "$tools/helm/complete" ]; then
    have micromamba || {
      echo "error: install micromamba, which fetches Helm and kubectl from conda-forge" >&2
      exit 1
    }
    micromamba create --quiet --yes --root-prefix "$tools/mamba" --prefix "$tools/helm" \
      --override-channels --channel conda-forge kubernetes-helm=4.2.0 kubernetes-client=1.34.3
    touch "$tools/helm/complete"
  fi
  PATH=$tools/helm/bin:$PATH
}
