# Prometheus rules for fleetns: a rule file as it stands, and the source of the chart's PrometheusRule.
#
# An installation is known by the labels `cluster` and `namespace`, where its series have them. Every selector names
# the job, and the chart narrows it there to one namespace. A look back over five minutes carries an alert through a
# restart or a change of leader. A standby, a missing namespace, a paused bundle and a dry run's changes fire nothing.
#
# Without the Prometheus Operator, list this file under rule_files, and scrape port 8090 of every replica as the job
# `fleetns`, at least every two minutes. Scrape the pods themselves, ready or not, since the Service may lead to a
# standby. FleetnsDown for a target that has gone then ends after a day, if another installation is still scraped.
groups:
  - name: fleetns
    rules:
      - alert: FleetnsDown
        expr: |
          max by (cluster, namespace) (max_over_time(up{job="fleetns"}[1d]))
            unless max by (cluster, namespace) (up{job="fleetns"}) == 1
          or max by (cluster, namespace) (absent_over_time(up{job="fleetns"}[1d]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of fleetns answers, so no namespace is kept as git says.
          description: >-
            Look at its pods and their logs. If it runs in the Fleet agent's pod, check that the container is still there.
            If it is running, check that Prometheus has it as a target.

      - alert: FleetnsNoLeader
        expr: max by (cluster, namespace) (fleetns_leader{job="fleetns"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: fleetns is running, but no replica holds the Lease, so nothing is written.
          description: >-
            /readyz and the log say what it waits for, such as a certificate or the right to update the Lease.
            `fleetns doctor` names the rights that are missing.

      - alert: FleetnsWorkStopped
        expr: |
          max by (cluster, namespace) (fleetns_work_stopped{job="fleetns"}) == 1
          unless on (cluster, namespace) (fleetns_leader{job="fleetns"} == 1 and fleetns_work_stopped{job="fleetns"} == 0)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: fleetns cannot watch the cluster or list its repos, so no bundle is maintained.
          description: >-
            /readyz and the log give the cause, such as a revoked right to list and watch.
            `fleetns doctor` prints the RBAC rule to add.

      - alert: FleetnsRestarting
        expr: max by (cluster, namespace) (changes(process_start_time_seconds{job="fleetns"}[30m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: fleetns has restarted three times or more in half an hour.
          description: >-
            Read the previous container's log and last state. If it ran out of memory, raise the chart's resources.

      - alert: FleetnsFetchFailing
        expr: max by (cluster, namespace) (max_over_time(fleetns_repos_unreadable{job="fleetns"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A repo cannot be fetched or read, so its new commits do not reach the namespaces.
          description: >-
            `fleetns status` names the repo and the cause: its URL, branch or credentials, a Policy that refuses it, or with
            --from-agent the management cluster. If only a standby is affected, the cause is in that replica's log.

      - alert: FleetnsConfigurationNotInForce
        expr: |
          max by (cluster, namespace) (fleetns_configuration_valid{job="fleetns"} == 0 and fleetns_leader{job="fleetns"} == 1)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The newest configuration is invalid or out of reach, and is not in force.
          description: >-
            `fleetns status` and the log give the file and line, or with --from-fleet the management cluster's answer.

      - alert: FleetnsWriteRefused
        expr: |
          max by (cluster, namespace, reason) (max_over_time(fleetns_bundles_by_reason{
            job="fleetns", reason=~"Forbidden|Refused|AccountMissing|AccountRequired|NotImpersonated"
          }[5m])) > 0
          unless on (cluster, namespace) (fleetns_leader{job="fleetns"} == 1 and fleetns_work_stopped{job="fleetns"} == 1)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A bundle may not write its namespace ({{ $labels.reason }}).
          description: >-
            `fleetns status` names the bundle and its account, with the RBAC rule to add or the admission check that refused.

      - alert: FleetnsWriteOverruled
        expr: |
          max by (cluster, namespace, reason) (
            max_over_time(fleetns_bundles_by_reason{job="fleetns", reason=~"Overruled|Contended"}[5m])
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Something else changes a key that git declares ({{ $labels.reason }}).
          description: >-
            `fleetns status` names the key. Overruled is the work of a mutating webhook or policy, and Contended that of
            another writer. Make it leave the key alone, or make git agree with it.

      - alert: FleetnsBundleFailing
        expr: |
          max by (cluster, namespace, reason) (max_over_time(fleetns_bundles_by_reason{
            job="fleetns", reason=~"Invalid|PolicyViolation|Conflict|BelowFloor|Pinned|ProgressingWithRetry|Other"
          }[5m])) > 0
          unless on (cluster, namespace) (fleetns_leader{job="fleetns"} == 1 and fleetns_work_stopped{job="fleetns"} == 1)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A bundle cannot be applied ({{ $labels.reason }}).
          description: "`fleetns status` names the bundle, the cause and the remedy."

      - alert: FleetnsOtherErrors
        expr: |
          max by (cluster, namespace) (
            fleetns_namespaces_failing{job="fleetns"} + fleetns_repos_failing{job="fleetns"} > 0
            and fleetns_leader{job="fleetns"} == 1
          )
          unless on (cluster, namespace) (
            fleetns_bundles_by_reason{job="fleetns", reason!~"Applied|Paused|DryRun|NamespaceMissing|PodsViolate|PruneHeld"} > 0
            or fleetns_prunes_held{job="fleetns"} > 0
            or fleetns_repos_unreadable{job="fleetns"} > 0
            or fleetns_configuration_valid{job="fleetns"} == 0
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: There is an error that belongs to no bundle, such as a pin that cannot be written.
          description: "`fleetns status` and the log name the namespace or the repo, the cause and the remedy."

      - alert: FleetnsLevelHeld
        expr: |
          max by (cluster, namespace) (max_over_time(fleetns_bundles_by_reason{job="fleetns", reason="PodsViolate"}[5m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A stricter Pod Security level is not enforced, because workloads would violate it.
          description: "`fleetns status` names the workloads and their violations. Mend or remove them, and the level follows."

      - alert: FleetnsPruneHeld
        expr: max by (cluster, namespace, reason) (max_over_time(fleetns_prunes_held{job="fleetns"}[5m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A key that git seems to have dropped is kept until somebody acts ({{ $labels.reason }}).
          description: "`fleetns status` gives the cause of each hold, and how to lift it."

      - alert: FleetnsPruneWaiting
        expr: max by (cluster, namespace) (fleetns_prunes_waiting{job="fleetns"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: A key that git has dropped has waited an hour to be pruned.
          description: >-
            `fleetns status` says what it waits for. Look for a rollout of Fleet's that has stopped, or a long --prune-delay.

      # cert-manager renews a certificate with 30 days left, unless it is told otherwise. If your issuer leaves
      # fewer than 14, load a copy of this rule with a lower threshold.
      - alert: FleetnsShieldCertificateExpiring
        expr: |
          min by (cluster, namespace) (
            last_over_time(fleetns_shield_certificate_expiry_timestamp_seconds{job="fleetns"}[5m])
          ) - time() < 14 * 24 * 60 * 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate of the shield's webhook ends within 14 days, or has ended. Fleet then writes unshielded.
          description: >-
            Change the chart's shield.webhook.renewal to get a new one, or see why cert-manager has not renewed it.
            If the Secret already has a new one, the replica's log says why it is not served.

      # It looks back a whole day, since a restart sets the time of the loss back to 0. It misses a key that is
      # deleted while no replica leads, or just before a crash.
      - alert: FleetnsForeignKeyLost
        expr: |
          time() - (
            max by (cluster, namespace) (max_over_time(fleetns_last_foreign_key_lost_timestamp_seconds{job="fleetns"}[1d])) > 0
          ) < 24 * 60 * 60
        labels: {severity: warning}
        annotations:
          summary: In the last day, the Fleet agent deleted somebody else's pod-security label or Rancher project.
          description: >-
            The log and the Event ForeignKeyDeleted give the namespace, the key and its value. Set it again, since fleetns
            does not, and install the shield. Then silence this alert, which lasts for a day.
