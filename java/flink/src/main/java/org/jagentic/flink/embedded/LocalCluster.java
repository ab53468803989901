package org.jagentic.flink.embedded;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.dispatcher.SessionDispatcherFactory;
import org.apache.flink.runtime.dispatcher.runner.DefaultDispatcherRunnerFactory;
import org.apache.flink.runtime.entrypoint.component.DefaultDispatcherResourceManagerComponentFactory;
import org.apache.flink.runtime.entrypoint.component.DispatcherResourceManagerComponentFactory;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.runtime.resourcemanager.StandaloneResourceManagerFactory;
import org.apache.flink.util.FileUtils;

/**
 * The process's one MiniCluster. It takes seconds to start and a job on it only a fraction of one,
 * so runtimes share it, and it stays up for a moment after the last of them has closed.
 */
public final class LocalCluster {
  private static final int SLOTS = 512;
  private static final long LINGER_SECONDS = 10;
  private static final String LOOPBACK = "127.0.0.1";

  private static LocalCluster current;

  private final Path folder;
  private final CompletableFuture<MiniCluster> started;
  private final Thread exitHook = new Thread(this::shutDown, "agentic-flink-exit");
  private int users;
  private long acquisitions;

  private LocalCluster() throws IOException {
    folder = Files.createTempDirectory("agentic-flink-");
    started = inBackground(this::start);
    Runtime.getRuntime().addShutdownHook(exitHook);
  }

  /** Returns at once; the cluster starts while the caller prepares its job. */
  public static synchronized LocalCluster acquire() throws IOException {
    if (current == null || current.started.isCompletedExceptionally()) {
      current = new LocalCluster();
    }
    current.users++;
    current.acquisitions++;
    return current;
  }

  public void release() {
    synchronized (LocalCluster.class) {
      long seen = acquisitions;
      if (--users == 0) {
        CompletableFuture.delayedExecutor(LINGER_SECONDS, TimeUnit.SECONDS)
            .execute(() -> retireUnlessUsedSince(seen));
      }
    }
  }

  public CompletableFuture<MiniCluster> flink() {
    return started;
  }

  /** A new folder that is deleted with the cluster at the latest. */
  public Path scratch() throws IOException {
    return Files.createTempDirectory(folder, "runtime-");
  }

  private static <T> CompletableFuture<T> inBackground(Callable<T> work) {
    var done = new CompletableFuture<T>();
    Runnable run =
        () -> {
          try {
            done.complete(work.call());
          } catch (Exception | LinkageError e) {
            done.completeExceptionally(e);
          }
        };
    Thread thread = new Thread(run, "agentic-flink-start");
    thread.setDaemon(true);
    thread.setContextClassLoader(LocalCluster.class.getClassLoader());
    thread.start();
    return done;
  }

  @SuppressWarnings("try") // Flink declares close() that way.
  private MiniCluster start() throws Exception {
    var settings =
        new MiniClusterConfiguration.Builder()
            .setConfiguration(configuration())
            .setNumSlotsPerTaskManager(SLOTS)
            .setCommonBindAddress(LOOPBACK)
            .build();
    var cluster =
        new MiniCluster(settings) {
          @Override
          protected DispatcherResourceManagerComponentFactory
              createDispatcherResourceManagerComponentFactory() {
            return new DefaultDispatcherResourceManagerComponentFactory(
                DefaultDispatcherRunnerFactory.createSessionRunner(
                    SessionDispatcherFactory.INSTANCE),
                StandaloneResourceManagerFactory.getInstance(),
                new NoRestApi());
          }
        };
    cluster.start();
    return cluster;
  }

  private Configuration configuration() {
    return Configuration.fromMap(
        Map.ofEntries(
            Map.entry("jobmanager.bind-host", LOOPBACK),
            Map.entry("taskmanager.bind-host", LOOPBACK),
            Map.entry("taskmanager.host", LOOPBACK),
            Map.entry("rest.address", LOOPBACK),
            Map.entry("rest.bind-address", LOOPBACK),
            Map.entry("rest.bind-port", "0"),
            Map.entry("io.tmp.dirs", folder.toString()),
            Map.entry("web.tmpdir", folder.toString()),
            // Only an allowance, which RocksDB draws on: 64 MB for each slot.
            Map.entry("taskmanager.memory.managed.size", SLOTS * 64 + "m"),
            // Both ends are in this process, so silence means a suspended laptop or a debugger.
            Map.entry("heartbeat.timeout", "365 d"),
            Map.entry("slotmanager.requirement-check.delay", "0 ms"),
            Map.entry("slotmanager.declare-need-resource.delay", "0 ms"),
            Map.entry("security.delegation.tokens.enabled", "false"),
            // Neither may end the host process or outlive a job here.
            Map.entry("task.cancellation.timeout", "0 ms"),
            Map.entry("classloader.check-leaked-classloader", "false")));
  }

  /** For a host that is exiting. Flink's threads are no daemons, so the JVM would wait for them. */
  public static synchronized void retire() {
    LocalCluster cluster = current;
    current = null;
    if (cluster != null) {
      cluster.shutDown();
      Runtime.getRuntime().removeShutdownHook(cluster.exitHook);
    }
  }

  private void retireUnlessUsedSince(long seen) {
    synchronized (LocalCluster.class) {
      if (current == this && acquisitions == seen) {
        retire();
      }
    }
  }

  private void shutDown() {
    started
        .thenCompose(MiniCluster::closeAsync)
        .exceptionally(neverStarted -> null)
        .completeOnTimeout(null, 5, TimeUnit.SECONDS)
        .join();
    FileUtils.deleteDirectoryQuietly(folder.toFile());
  }
}
