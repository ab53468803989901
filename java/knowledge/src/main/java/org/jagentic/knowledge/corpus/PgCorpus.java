package org.jagentic.knowledge.corpus;

import java.nio.charset.StandardCharsets;
import java.sql.SQLException;
import java.util.Arrays;
import java.util.List;
import org.jagentic.core.engine.Block;
import org.jagentic.jdbc.Session;
import org.jagentic.jdbc.Session.Row;
import org.jagentic.knowledge.KnowledgeException;

/**
 * A corpus in Postgres with pgvector. {@code pgvector.py} runs the same statements on the same
 * tables. A corpus's table is named by a number, never by a user.
 */
final class PgCorpus implements Corpus {
  private static final int FORMAT = 1;

  /** pgvector's limit; longer vectors are scanned. */
  private static final int MAX_INDEXED_DIMENSION = 2000;

  private static final String CATALOGUE =
      """
      CREATE TABLE IF NOT EXISTS agentic_corpora (
        number SERIAL PRIMARY KEY, name TEXT NOT NULL UNIQUE,
        version INTEGER NOT NULL, dimension INTEGER NOT NULL)""";
  private static final String TABLE =
      """
      CREATE TABLE %s (
        source TEXT NOT NULL, id TEXT COLLATE "C" NOT NULL, text TEXT NOT NULL,
        embedding vector(%s) NOT NULL, PRIMARY KEY (source, id))""";
  private static final String GRAPH =
      "CREATE INDEX ON %s USING hnsw (embedding vector_cosine_ops) WITH (m = %s, ef_construction = %s)";
  private static final String UPSERT =
      """
      INSERT INTO %s AS kept VALUES (?, ?, ?, ?::vector) ON CONFLICT (source, id)
        DO UPDATE SET text = excluded.text, embedding = excluded.embedding
        WHERE (kept.text, kept.embedding) <> (excluded.text, excluded.embedding)""";
  private static final String SEARCH =
      """
      SELECT id, source, text, floor((1 - coalesce(nullif(distance, 'NaN'), 1)) * 1e9 + 0.5) / 1e9 AS score
        FROM (SELECT id, source, text, embedding <=> ?::vector AS distance FROM %s ORDER BY 4 LIMIT ?) nearest
        ORDER BY score DESC, id LIMIT ?""";

  private final Block settings;
  private final String name;
  private final PgSession session;
  private final String table;
  private final int dimension;

  PgCorpus(Block settings, int wanted) {
    this.settings = settings;
    name = settings.string("corpus", "default");
    session = new PgSession(settings);
    try {
      Row row = session.atomically(db -> attach(db, wanted));
      table = "agentic_corpus_" + row.number(0);
      dimension = (int) row.number(2);
    } catch (KnowledgeException e) {
      close();
      throw e;
    }
  }

  @Override
  public void replace(String document, List<Chunk> chunks) {
    String source = storable(document);
    String[] ids = chunks.stream().map(chunk -> storable(chunk.id())).toArray(String[]::new);
    List<Object[]> rows =
        chunks.stream()
            .map(
                c ->
                    new Object[] {
                      source, storable(c.id()), storable(c.text()), literal(c.vector())
                    })
            .toList();
    session.atomically(
        db -> {
          session.postgres.lock(db, table + " " + source);
          db.run("DELETE FROM " + table + " WHERE source = ? AND id <> ALL (?)", source, ids);
          return db.runEach(UPSERT.formatted(table), rows);
        });
  }

  @Override
  public List<Hit> search(float[] query, int topK) {
    Object[] arguments = {literal(query), Math.max(topK, session.efSearch), topK};
    return session.atomically(db -> db.run(SEARCH.formatted(table), arguments)).stream()
        .map(row -> new Hit(row.text(0), row.text(1), row.text(2), (Double) row.get(3)))
        .toList();
  }

  @Override
  public void close() {
    session.close();
  }

  /** The corpus's number, format and dimension. */
  private Row attach(Session db, int wanted) throws SQLException {
    if (wanted > 0 && find(db).isEmpty()) {
      create(db, wanted);
    }
    List<Row> rows = find(db);
    if (rows.isEmpty()) {
      throw KnowledgeException.lasting(
          "there is no corpus '" + name + "' in Postgres; check its name, or fill it first");
    }
    if (rows.get(0).number(1) > FORMAT) {
      throw KnowledgeException.lasting(
          "corpus '" + name + "' has a newer format; upgrade agentic-flink");
    }
    db.run(PgSession.SEE_EXTENSION);
    return rows.get(0);
  }

  private List<Row> find(Session db) throws SQLException {
    String exists =
        "SELECT 1 FROM pg_tables WHERE tablename = 'agentic_corpora' AND schemaname = current_schema()";
    return db.run(exists).isEmpty()
        ? List.of()
        : db.run("SELECT number, version, dimension FROM agentic_corpora WHERE name = ?", name);
  }

  private void create(Session db, int wanted) throws SQLException {
    session.postgres.beforeCreating(db);
    db.run("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public");
    db.run(PgSession.SEE_EXTENSION);
    db.run(CATALOGUE);
    String add =
        "INSERT INTO agentic_corpora VALUES (DEFAULT, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING number";
    for (Row added : db.run(add, name, FORMAT, wanted)) {
      String created = "agentic_corpus_" + added.number(0);
      int m = settings.count("m", 16);
      db.run(TABLE.formatted(created, wanted));
      if (wanted <= MAX_INDEXED_DIMENSION) {
        db.run(
            GRAPH.formatted(created, m, Math.max(settings.count("ef_construction", 100), 2 * m)));
      }
    }
  }

  private String literal(float[] vector) {
    if (vector.length != dimension) {
      throw KnowledgeException.lasting(
          "corpus '%s' has %s dimensions, but the embedder gives %s; use the embedder that filled it, or another corpus"
              .formatted(name, dimension, vector.length));
    }
    return Arrays.toString(vector);
  }

  /** Postgres takes neither NUL nor a lone surrogate. */
  private static String storable(String text) {
    return new String(text.getBytes(StandardCharsets.UTF_8), StandardCharsets.UTF_8)
        .replace('\0', '?');
  }
}
