package org.jagentic.knowledge.web;

import java.io.IOException;

/** Why a URL gave no page. The message is fit for a report or a model. */
public final class Skipped extends IOException {
  private static final long serialVersionUID = 1L;

  Skipped(String reason) {
    super(reason);
  }
}
