# promtool test rules deploy/prometheus/alerts.test.yml
# In each test the instance "bad" must raise the alert, and the others must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a relay that cannot be scraped
    interval: 1m
    input_series:
      - { series: 'up{instance="bad", job="binrelay"}', values: "0x9" }
      - { series: 'up{instance="good", job="binrelay"}', values: "1x9" }
      - { series: 'up{instance="other", job="mysql"}', values: "0x9" }
    alert_rule_test:
      - { alertname: BinrelayDown, eval_time: 1m }
      - alertname: BinrelayDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { instance: bad, job: binrelay, severity: critical }
            exp_annotations:
              summary: bad cannot be scraped. Check the process and the admin token.

  - name: a source that stays down
    interval: 1m
    input_series:
      - { series: 'binrelay_source_connected{instance="bad"}', values: "0x9" }
      - { series: 'binrelay_source_state{instance="bad", state="diverged"}', values: "0x9" }
      - { series: 'binrelay_source_connected{instance="restarted"}', values: "1 1 0 0 1" }
      - { series: 'binrelay_source_connected{instance="diverged"}', values: "0x9" }
      - { series: 'binrelay_source_state{instance="diverged", state="diverged"}', values: "1x9" }
    alert_rule_test:
      - { alertname: BinrelaySourceDown, eval_time: 1m }
      - alertname: BinrelaySourceDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations:
              summary: bad has no stream from its source. binrelay status says why.

  - name: a source with another history
    interval: 1m
    input_series:
      - { series: 'binrelay_source_state{instance="bad", state="diverged"}', values: "0 1" }
      - { series: 'binrelay_source_state{instance="good", state="diverged"}', values: "0 0" }
      - { series: 'binrelay_source_state{instance="good", state="streaming"}', values: "1 1" }
    alert_rule_test:
      - { alertname: BinrelayDiverged, eval_time: 0m }
      - alertname: BinrelayDiverged
        eval_time: 1m
        exp_alerts:
          - exp_labels: { instance: bad, state: diverged, severity: critical }
            exp_annotations:
              summary: The source of bad does not continue its history. Run binrelay switch-source --dry-run.

  - name: a relay that is connected but behind
    interval: 1m
    input_series:
      - { series: 'binrelay_source_lag_seconds{instance="bad"}', values: "90x9" }
      - { series: 'binrelay_source_connected{instance="bad"}', values: "1x9" }
      - { series: 'binrelay_source_lag_seconds{instance="good"}', values: "5x9" }
      - { series: 'binrelay_source_connected{instance="good"}', values: "1x9" }
      - { series: 'binrelay_source_lag_seconds{instance="down"}', values: "90x9" }
      - { series: 'binrelay_source_connected{instance="down"}', values: "0x9" }
    alert_rule_test:
      - { alertname: BinrelayLagging, eval_time: 4m }
      - alertname: BinrelayLagging
        eval_time: 6m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: bad is 1m 30s behind its source.

  - name: a replica that is behind
    interval: 1m
    input_series:
      - { series: 'binrelay_replica_lag_seconds{instance="bad", server_id="7", address="10.0.0.7"}', values: "400x20" }
      - { series: 'binrelay_replica_lag_seconds{instance="good", server_id="8", address="10.0.0.8"}', values: "200x20" }
    alert_rule_test:
      - { alertname: BinrelayReplicaLagging, eval_time: 9m }
      - alertname: BinrelayReplicaLagging
        eval_time: 11m
        exp_alerts:
          - exp_labels: { instance: bad, server_id: "7", address: 10.0.0.7, severity: warning }
            exp_annotations:
              summary: Replica 7 at 10.0.0.7 is 6m 40s behind bad.

  - name: an account whose new rules nobody confirms
    interval: 1m
    input_series:
      - { series: 'binrelay_account_held{instance="bad", user="eu"}', values: "1x20" }
      - { series: 'binrelay_account_held{instance="good", user="eu"}', values: "1x5 stale" }
    alert_rule_test:
      - { alertname: BinrelayAccountHeld, eval_time: 9m }
      - alertname: BinrelayAccountHeld
        eval_time: 11m
        exp_alerts:
          - exp_labels: { instance: bad, user: eu, severity: warning }
            exp_annotations:
              summary: eu cannot read from bad until its new rules are confirmed.

  - name: a master that has stopped asking for acknowledgements
    interval: 1m
    input_series:
      - { series: 'binrelay_semi_sync_enabled{instance="bad"}', values: "1x9" }
      - { series: 'binrelay_semi_sync_active{instance="bad"}', values: "1x9" }
      - { series: 'binrelay_source_connected{instance="bad"}', values: "1x9" }
      - { series: 'binrelay_received_transactions_total{instance="bad"}', values: "0+60x9" }
      - { series: 'binrelay_semi_sync_acknowledgements_total{instance="bad"}', values: "0 60 120x7" }
      - { series: 'binrelay_semi_sync_enabled{instance="good"}', values: "1x9" }
      - { series: 'binrelay_semi_sync_active{instance="good"}', values: "1x9" }
      - { series: 'binrelay_source_connected{instance="good"}', values: "1x9" }
      - { series: 'binrelay_received_transactions_total{instance="good"}', values: "0+60x9" }
      - { series: 'binrelay_semi_sync_acknowledgements_total{instance="good"}', values: "0+20x9" }
      - { series: 'binrelay_semi_sync_enabled{instance="idle"}', values: "1x9" }
      - { series: 'binrelay_semi_sync_active{instance="idle"}', values: "1x9" }
      - { series: 'binrelay_source_connected{instance="idle"}', values: "1x9" }
      - { series: 'binrelay_received_transactions_total{instance="idle"}', values: "5x9" }
      - { series: 'binrelay_semi_sync_acknowledgements_total{instance="idle"}', values: "5x9" }
    alert_rule_test:
      - { alertname: BinrelaySemiSyncFellBack, eval_time: 2m }
      - alertname: BinrelaySemiSyncFellBack
        eval_time: 7m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations:
              summary: The master commits without waiting for bad.

  - name: a master with semi-sync switched off
    interval: 1m
    input_series:
      - { series: 'binrelay_semi_sync_enabled{instance="bad"}', values: "1x9" }
      - { series: 'binrelay_semi_sync_active{instance="bad"}', values: "0x9" }
      - { series: 'binrelay_source_connected{instance="bad"}', values: "1x9" }
      - { series: 'binrelay_received_transactions_total{instance="bad"}', values: "0x9" }
      - { series: 'binrelay_semi_sync_acknowledgements_total{instance="bad"}', values: "0x9" }
      - { series: 'binrelay_semi_sync_enabled{instance="async"}', values: "0x9" }
      - { series: 'binrelay_semi_sync_active{instance="async"}', values: "0x9" }
      - { series: 'binrelay_source_connected{instance="async"}', values: "1x9" }
      - { series: 'binrelay_received_transactions_total{instance="async"}', values: "0+60x9" }
      - { series: 'binrelay_semi_sync_acknowledgements_total{instance="async"}', values: "0x9" }
    alert_rule_test:
      - alertname: BinrelaySemiSyncFellBack
        eval_time: 2m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations:
              summary: The master commits without waiting for bad.

  - name: a disk that fills fast
    interval: 1m
    input_series:
      - { series: 'binrelay_disk_time_to_full_seconds{instance="bad"}', values: "7200x20" }
      - { series: 'binrelay_disk_time_to_full_seconds{instance="good"}', values: "86400x20" }
    alert_rule_test:
      - { alertname: BinrelayDiskFilling, eval_time: 9m }
      - alertname: BinrelayDiskFilling
        eval_time: 11m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: The disk of bad is filling. Set a retention limit, purge, or add room.

  - name: a disk that is nearly full
    interval: 1m
    input_series:
      - { series: 'binrelay_disk_free_bytes{instance="bad"}', values: "4x20" }
      - { series: 'binrelay_disk_size_bytes{instance="bad"}', values: "100x20" }
      - { series: 'binrelay_disk_free_bytes{instance="good"}', values: "40x20" }
      - { series: 'binrelay_disk_size_bytes{instance="good"}', values: "100x20" }
    alert_rule_test:
      - alertname: BinrelayDiskFilling
        eval_time: 11m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: The disk of bad is filling. Set a retention limit, purge, or add room.

  - name: a disk that takes no more
    interval: 1m
    input_series:
      - { series: 'binrelay_log_write_paused{instance="bad"}', values: "1x5" }
      - { series: 'binrelay_log_write_paused{instance="good"}', values: "0x5" }
    alert_rule_test:
      - alertname: BinrelayWritesPaused
        eval_time: 2m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations:
              summary: bad cannot write to its disk, and takes nothing from the source.

  - name: damage in the log
    interval: 1m
    input_series:
      - { series: 'binrelay_log_damaged_blocks_total{instance="bad"}', values: "0 0 1" }
      - { series: 'binrelay_log_damaged_blocks_total{instance="good"}', values: "0 0 0" }
    alert_rule_test:
      - { alertname: BinrelayLogDamaged, eval_time: 1m }
      - alertname: BinrelayLogDamaged
        eval_time: 2m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: bad found damage in its log. Run binrelay verify, and check the disk.

  - name: a reader that has been away for too long
    interval: 1m
    input_series:
      - { series: 'binrelay_replica_time_to_stranded_seconds{instance="bad", server_id="7"}', values: "3600-60x9" }
      - { series: 'binrelay_replica_time_to_stranded_seconds{instance="good", server_id="7"}', values: "86400-60x9" }
      - { series: 'binrelay_replica_time_to_stranded_seconds{instance="live", server_id="7"}', values: "3600x9" }
      - { series: 'binrelay_replica_lag_seconds{instance="live", server_id="7", address="10.0.0.7"}', values: "0x9" }
    alert_rule_test:
      - { alertname: BinrelayReaderAboutToBeStranded, eval_time: 4m }
      - alertname: BinrelayReaderAboutToBeStranded
        eval_time: 6m
        exp_alerts:
          - exp_labels: { instance: bad, server_id: "7", severity: warning }
            exp_annotations:
              summary: bad may delete what reader 7 needs in 54m 0s.

  - name: the hard size cap overrides a reader
    interval: 1m
    input_series:
      - { series: 'binrelay_retention_forced_purges_total{instance="bad"}', values: "0 0 2" }
      - { series: 'binrelay_retention_forced_purges_total{instance="good"}', values: "0 0 0" }
    alert_rule_test:
      - { alertname: BinrelayReaderStranded, eval_time: 1m }
      - alertname: BinrelayReaderStranded
        eval_time: 2m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations:
              summary: The hard size cap of bad deleted files that a reader needed.

  - name: an archive that falls behind
    interval: 1m
    input_series:
      - { series: 'binrelay_archive_backlog_seconds{instance="bad"}', values: "1860+60x9" }
      - { series: 'binrelay_archive_backlog_seconds{instance="good"}', values: "20x9" }
    alert_rule_test:
      - { alertname: BinrelayArchiveBehind, eval_time: 4m }
      - alertname: BinrelayArchiveBehind
        eval_time: 6m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations:
              summary: A file of bad has waited 37m 0s for the archive. Until then it cannot expire.

  - name: an archive with other bytes
    interval: 1m
    input_series:
      - { series: 'binrelay_archive_conflicts{instance="bad"}', values: "1" }
      - { series: 'binrelay_archive_conflicts{instance="good"}', values: "0" }
    alert_rule_test:
      - alertname: BinrelayArchiveConflict
        eval_time: 0m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations:
              summary: The archive holds other bytes than bad for the same file. Run binrelay verify.

  - name: a sync job that has stopped
    interval: 1m
    input_series:
      - { series: 'binrelay_sync_state{instance="bad", sync_job="a-to-b", state="stopped"}', values: "1" }
      - { series: 'binrelay_sync_state{instance="good", sync_job="b-to-a", state="stopped"}', values: "0" }
      - { series: 'binrelay_sync_state{instance="good", sync_job="b-to-a", state="standby"}', values: "1" }
    alert_rule_test:
      - alertname: BinrelaySyncStopped
        eval_time: 0m
        exp_alerts:
          - exp_labels: { instance: bad, sync_job: a-to-b, state: stopped, severity: critical }
            exp_annotations:
              summary: Sync job a-to-b has stopped and needs a person.

  - name: a sync job that cannot connect
    interval: 1m
    input_series:
      - { series: 'binrelay_sync_state{instance="bad", sync_job="a-to-b", state="connecting"}', values: "1x9" }
      - { series: 'binrelay_sync_state{instance="good", sync_job="b-to-a", state="connecting"}', values: "1 0x8" }
    alert_rule_test:
      - { alertname: BinrelaySyncDisconnected, eval_time: 4m }
      - alertname: BinrelaySyncDisconnected
        eval_time: 6m
        exp_alerts:
          - exp_labels: { instance: bad, sync_job: a-to-b, state: connecting, severity: critical }
            exp_annotations:
              summary: Sync job a-to-b cannot reach its source or its target.

  - name: a sync job that is behind
    interval: 1m
    input_series:
      - { series: 'binrelay_sync_lag_seconds{instance="bad", sync_job="a-to-b"}', values: "90x9" }
      - { series: 'binrelay_sync_lag_seconds{instance="good", sync_job="b-to-a"}', values: "1x9" }
    alert_rule_test:
      - { alertname: BinrelaySyncLagging, eval_time: 4m }
      - alertname: BinrelaySyncLagging
        eval_time: 6m
        exp_alerts:
          - exp_labels: { instance: bad, sync_job: a-to-b, severity: warning }
            exp_annotations:
              summary: Sync job a-to-b is 1m 30s behind.
