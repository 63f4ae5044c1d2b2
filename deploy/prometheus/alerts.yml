groups:
  - name: binrelay
    rules:
      - alert: BinrelayDown
        expr: up{job="binrelay"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. Check the process and the admin token."

      # A diverged or paused relay has an alert of its own.
      - alert: BinrelaySourceDown
        expr: binrelay_source_connected == 0 unless ignoring (state) binrelay_source_state{state=~"diverged|paused"} == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has no stream from its source. binrelay status says why."

      - alert: BinrelayDiverged
        expr: binrelay_source_state{state="diverged"} == 1
        labels: { severity: critical }
        annotations:
          summary: "The source of {{ $labels.instance }} does not continue its history. Run binrelay switch-source --dry-run."

      - alert: BinrelayLagging
        expr: binrelay_source_lag_seconds > 60 and binrelay_source_connected == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind its source."

      - alert: BinrelayReplicaLagging
        expr: binrelay_replica_lag_seconds > 300
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Replica {{ $labels.server_id }} at {{ $labels.address }} is {{ $value | humanizeDuration }} behind {{ $labels.instance }}."

      # Its replicas are cut off, so they have no lag to alert on.
      - alert: BinrelayAccountHeld
        expr: binrelay_account_held == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.user }} cannot read from {{ $labels.instance }} until its new rules are confirmed."

      # A master that has timed out keeps the connection, but stops asking for acknowledgements.
      - alert: BinrelaySemiSyncFellBack
        expr: |
          binrelay_semi_sync_enabled == 1 and binrelay_source_connected == 1 and (
            binrelay_semi_sync_active == 0
            or (rate(binrelay_received_transactions_total[2m]) > 0 and rate(binrelay_semi_sync_acknowledgements_total[2m]) == 0)
          )
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The master commits without waiting for {{ $labels.instance }}."

      - alert: BinrelayDiskFilling
        expr: |
          binrelay_disk_time_to_full_seconds < 6 * 3600
          or (binrelay_disk_free_bytes / binrelay_disk_size_bytes < 0.05)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The disk of {{ $labels.instance }} is filling. Set a retention limit, purge, or add room."

      - alert: BinrelayWritesPaused
        expr: binrelay_log_write_paused == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write to its disk, and takes nothing from the source."

      - alert: BinrelayLogDamaged
        expr: increase(binrelay_log_damaged_blocks_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} found damage in its log. Run binrelay verify, and check the disk."

      # The metric assumes that the reader stays away, so one that keeps up is no cause for alarm.
      - alert: BinrelayReaderAboutToBeStranded
        expr: binrelay_replica_time_to_stranded_seconds < 4 * 3600 unless ignoring (address) binrelay_replica_lag_seconds < 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} may delete what reader {{ $labels.server_id }} needs in {{ $value | humanizeDuration }}."

      - alert: BinrelayReaderStranded
        expr: increase(binrelay_retention_forced_purges_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "The hard size cap of {{ $labels.instance }} deleted files that a reader needed."

      - alert: BinrelayArchiveBehind
        expr: binrelay_archive_backlog_seconds > 1800
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A file of {{ $labels.instance }} has waited {{ $value | humanizeDuration }} for the archive. Until then it cannot expire."

      - alert: BinrelayArchiveConflict
        expr: binrelay_archive_conflicts > 0
        labels: { severity: critical }
        annotations:
          summary: "The archive holds other bytes than {{ $labels.instance }} for the same file. Run binrelay verify."

      - alert: BinrelaySyncStopped
        expr: binrelay_sync_state{state="stopped"} == 1
        labels: { severity: critical }
        annotations:
          summary: "Sync job {{ $labels.sync_job }} has stopped and needs a person."

      - alert: BinrelaySyncDisconnected
        expr: binrelay_sync_state{state="connecting"} == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Sync job {{ $labels.sync_job }} cannot reach its source or its target."

      - alert: BinrelaySyncLagging
        expr: binrelay_sync_lag_seconds > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Sync job {{ $labels.sync_job }} is {{ $value | humanizeDuration }} behind."
