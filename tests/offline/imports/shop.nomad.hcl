variable "most" {
  default = 40
}

locals {
  app = "shop"
}

job "shop" {
  namespace = "retail"

  group "front" {
    count = 3

    scaling {
      max = var.most

      policy {
        cooldown             = "3m"
        cooldown_on_scale_up = "20s"
        evaluation_interval  = "5s"

        check "requests" {
          source = "prometheus"
          query  = "avg(rate(requests_total{app=\"${local.app}\"}[2m]))"

          strategy "target-value" {
            target       = 25
            threshold    = 0.05
            max_scale_up = 10
          }
        }

        check "heap" {
          query = "avg_memory"

          strategy "target-value" {
            target = 268435456
          }
        }

        check "errors" {
          source = "datadog"
          query  = "sum:shop.errors{*}"

          strategy "threshold" {
            lower_bound = 5
            percentage  = 20
          }
        }

        check "evenings" {
          schedule {
            start    = "30 22 * * 5"
            duration = "2h"
          }

          strategy "fixed-value" {
            value = 8
          }
        }

        check "oracle" {
          source = "prometheus"
          query  = "up"

          strategy "crystal-ball" {}
        }
      }
    }

    task "server" {
      driver = "docker"

      env {
        PORT = "${NOMAD_PORT_http}"
      }
    }
  }
}
