from __future__ import annotations

import gzip
import threading
from datetime import timedelta

import pytest

from agentic.errors import CapabilityError, ValidationError
from agentic_flink import channel, jclass, web
from agentic_flink.live import LiveJob
from tests.knowledge.support import Served, ask, links, post, redirect
from tests.support.model_server import closed_port_url
from tests.support.runtimes import on
from tests.support.services import eventually, free_port

pytestmark = pytest.mark.usefixtures("jvm")

PLAIN = {"Content-Type": "text/plain"}


def crawl(*seeds, **options):
    """Each page's text, or the reason that it was skipped, by URL."""
    with LiveJob() as job:
        crawler = web.crawler_core(channel.static_seed(seeds), opts=web.options(**options))
        pages = job.collect(crawler.open(job.env))
        job.start()
        return {page["url"]: page.get("error", page.get("text")) for page in pages}


def call(tool, url):
    done = tool._to_java().execute(jclass("java.util.Map").of("url", url))
    try:
        return dict(done.get())
    except jclass("java.util.concurrent.ExecutionException") as error:
        return str(error.getCause().getMessage())


def fetch(site, path, **options):
    return call(web.fetch_tool(web.options(allow_hosts=[site.host], **options)), site.url + path)


def test_links_are_followed_once_and_only_to_the_depth_limit(site):
    site.pages = {
        "/": links("a", "/a#top", "mailto:x@y", "/"),
        "/a": links("b", "/"),
        "/b": links("c"),
        "/c": "",
    }
    assert list(crawl(web.url_request(site.url), max_depth=2)) == [
        site.url + path for path in ("/", "/a", "/b")
    ]
    assert site.asked == ["/robots.txt", "/", "/a", "/b"]
    assert list(crawl(web.url_request(site.url + "/b", depth=4))) == [site.url + "/b"]


def test_a_crawl_ends_at_max_pages(site):
    site.pages = {f"/{n}": links(str(2 * n), str(2 * n + 1)) for n in range(1, 100)}
    assert len(crawl(site.url + "/1", max_pages=5, max_depth=50)) == 5


def test_bad_pages_are_reported_and_skipped(site):
    dead = closed_port_url()
    site.pages = {
        "/": links("gone", "loop", "image", "disguised", "huge", "bomb", dead, "good"),
        "/loop": redirect("/pool"),
        "/pool": redirect("loop"),
        "/image": Served(b"\x89PNG", headers={"Content-Type": "image/png"}),
        "/disguised": Served(b"PK\x03\x04\0\0"),
        "/huge": "x" * 2001,
        "/bomb": Served(gzip.compress(b"x" * 10**6), headers={**PLAIN, "Content-Encoding": "gzip"}),
        "/good": "<p>Still here.</p>",
    }
    pages = crawl(
        site.url, "not a url", max_page_bytes=2000, allow_hosts=[site.host, dead.removeprefix("http://")]
    )
    assert "the request failed" in pages.pop(dead + "/")
    assert {
        url.removeprefix(site.url): outcome for url, outcome in pages.items() if url != site.url + "/"
    } == {
        "not a url": "it is not a valid http or https URL",
        "/gone": "HTTP 404",
        "/loop": "it redirects in a loop, or more than 10 times",
        "/image": "it is binary (image/png), not text",
        "/disguised": "it is binary, not text",
        "/huge": "it is larger than max_page_bytes (2000)",
        "/bomb": "it is larger than max_page_bytes (2000)",
        "/good": "Still here.",
    }


def test_a_page_that_never_ends_times_out(site):
    site.pages["/"] = Served("<p>", drips_until=(stop := threading.Event()))
    assert "timed out after 500 ms" in fetch(site, "/", fetch_timeout=timedelta(milliseconds=500))
    stop.set()


def test_robots_txt_is_honoured_after_redirects_too(site):
    rules = "User-agent: *\nDisallow: /\n\nUser-agent: ferrybot\nDisallow: /staff"
    site.pages = {"/robots.txt": Served(rules, headers=PLAIN), "/": links("staff", "door"), "/staff": "Rota"}
    site.pages["/door"] = redirect("/staff")
    pages = crawl(site.url, user_agent="FerryBot/1.0")
    assert pages[site.url + "/staff"] == pages[site.url + "/door"] == f"robots.txt disallows {site.url}/staff"
    assert "/staff" not in site.asked
    assert site.header("User-Agent") == {"FerryBot/1.0"}
    assert "robots.txt disallows" in fetch(site, "/")
    assert fetch(site, "/staff", respect_robots=False)["text"] == "Rota"


def test_a_crawl_delay_is_kept(site):
    site.pages = {
        "/robots.txt": Served("User-agent: *\nCrawl-delay: 0.5", headers=PLAIN),
        "/": links("a"),
        "/a": "",
    }
    crawl(site.url)
    assert site.asked_at[-1] - site.asked_at[-2] >= 0.5


def test_nothing_is_fetched_while_robots_txt_fails(site):
    site.pages = {"/robots.txt": Served(status=503), "/": "Home"}
    assert "robots.txt answers HTTP 503" in fetch(site, "/")


def test_only_an_allowed_loopback_server_is_reached(site, other_site):
    by_name = f"http://localhost:{other_site.server_port}/"
    site.pages = {"/": links(other_site.url, by_name, "/away"), "/away": redirect(other_site.url + "/x")}
    other_site.pages["/"] = "Inside."
    for options in ({"allow_hosts": [site.host]}, {}):  # Unset, the hosts of the seeds are allowed.
        pages = crawl(site.url, **options)
        assert all(
            "is a private address" in pages[url]
            for url in (other_site.url + "/", by_name, site.url + "/away")
        )
    assert "is a private address" in crawl(other_site.url, allow_hosts=[site.host])[other_site.url + "/"]
    site.pages["/robots.txt"] = redirect(other_site.url + "/robots.txt")
    assert "is a private address" in fetch(site, "/")
    assert "is a private address" in call(web.fetch_tool(), other_site.url)
    assert other_site.asked == []


def test_links_lead_to_other_allowed_sites_unless_same_site_is_set(site, other_site):
    site.pages["/"], other_site.pages["/"] = links(other_site.url), "Next door."
    both = [site.host, other_site.host]
    assert list(crawl(site.url, allow_hosts=both, same_site=True)) == [site.url + "/"]
    assert crawl(site.url, allow_hosts=both)[other_site.url + "/"] == "Next door."


def test_a_redirect_gives_the_final_url_unless_it_is_forbidden(site):
    site.pages = {"/old": redirect("new page?q=é"), "/new%20page?q=%C3%A9": "Moved."}
    assert fetch(site, "/old")["url"] == site.url + "/new%20page?q=%C3%A9"
    assert "follow_redirects is off" in fetch(site, "/old", follow_redirects=False)


def test_a_page_is_read_as_its_reader_would_see_it(site):
    html = (
        '<meta charset="windows-1252"><title>Café</title><nav><a href="/m">Menu</a></nav><script>x()</script>'
    )
    html += "<h1>Prices</h1><p>Tea <b>is</b>\n 2 €.</p><table><tr><td>Cake</td><td>3</td></tr></table>"
    site.pages["/"] = Served(html.encode("cp1252"), headers={"Content-Type": "text/html"})
    page = fetch(site, "/")
    assert (page["title"], page["text"].split("\n\n")) == ("Café", ["Prices", "Tea is 2 €.", "Cake 3"])
    found = call(web.extract_links_tool(web.options(allow_hosts=site.host)), site.url)
    assert list(found["links"]) == [site.url + "/m"]


def test_a_crawl_under_way_goes_on_after_a_savepoint(site, tmp_path):
    site.pages = {
        "/": links("slow", "last"),
        "/slow": Served("Slow.", drips_until=(go := threading.Event())),
        "/last": "Last.",
    }
    port = free_port()

    def begin(job):
        opts = web.options(allow_hosts=[site.host], fetch_timeout=timedelta(minutes=2))
        pages = job.collect(web.crawler_core(channel.webhook(port, "/", str), opts=opts).open(job.env))
        job.start()
        return pages

    with LiveJob() as job:
        begin(job)
        post(port, site.url)
        eventually(lambda: "/slow" in site.asked)
        savepoint = job.stop(tmp_path)
    go.set()
    with LiveJob(savepoint=savepoint) as job:
        pages = begin(job)
        assert [next(pages)["text"] for _ in range(2)] == ["Slow.", "Last."]
    assert site.asked.count("/") == 1


def browsing(site, *urls):
    return {
        "agent": {"paths": {"main": {"brain": "llm"}}},
        "llm": {
            "provider": "stub",
            "script": [*({"tool": "read", "args": {"url": url}} for url in urls), {"text": "ok"}],
        },
        "tools": [
            {"id": "read", "kind": "web_fetch", "timeout_ms": 60_000, "web": {"allow_hosts": [site.host]}}
        ],
    }


@on("local-jvm", "flink-jvm")
def test_a_url_that_a_model_chose_reaches_only_the_allowed_server(deploy, site, other_site):
    site.pages["/"] = "Open at nine."
    allowed, refused = ask(deploy(browsing(site, site.url, other_site.url)), "hi")["tool_calls"]
    assert allowed["result"]["text"] == "Open at nine."
    assert f"{other_site.host} is a private address" in str(refused["error"])
    assert other_site.asked == []


@on("local")
def test_local_refuses_the_web_tools_by_name(deploy, site):
    with pytest.raises(CapabilityError, match="kind=web_fetch needs a JVM runtime"):
        deploy(browsing(site))


def test_an_allowed_host_needs_its_port():
    with pytest.raises(ValidationError, match="expected host:port"):
        web.options(allow_hosts=["localhost"])
