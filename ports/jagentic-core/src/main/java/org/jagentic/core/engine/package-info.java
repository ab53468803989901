/**
 * The Java engine: all turn logic and no I/O. {@code agentic.engine} is its twin, file for file.
 *
 * <p>A driver needs {@code Plan}, {@code Handling}, {@code Requests} and {@code Log}. To follow a
 * turn, start at {@code Steps}. Null stands wherever the Python engine has {@code None}.
 */
package org.jagentic.core.engine;
