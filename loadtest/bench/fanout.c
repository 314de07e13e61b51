/* The load generator: many subscribers and one kept-alive publisher, on loopback only.
 *
 *   fanout SUB_PORT PUB_PORT PUB_PATH_PREFIX AUTHORIZATION CHANNELS SOURCE READY REQUESTS_FILE
 *
 * The file holds one HTTP request for each subscriber, each ended by a NUL. Subscriber i follows channel
 * i % CHANNELS from 127.0.0.SOURCE or 127.0.1.SOURCE, and counts as subscribed once it has read the text READY.
 * With an empty READY they are long polls: each counts once it has asked, and asks again after every answer.
 * A request may be followed by \f and a command, which is sent as a frame once the WebSocket is open.
 * It may be preceded by a request for a page and \v. Visitors then fetch that page on a connection of its own,
 * resume from where the channel was (the command's %s), and leave after VISIT messages instead of a second.
 * Each payload carries @@seq:nanoseconds@@, so any envelope or batching around it is fine.
 * Each command on stdin is answered with a line of JSON that covers the time since the last answer:
 *
 *   connect IN_FLIGHT [RATE]          open every subscriber, perhaps at so many a second
 *   watch TEXT LAST                   from now on count each TEXT, and the subscribers that have read LAST
 *   publish MESSAGES RATE SIZE CHURN  publish, and wait for every delivery; CHURN visitors come each second
 *   expect MESSAGES                   wait for messages that another process publishes
 *   idle MILLISECONDS                 only read
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

enum { MARK = 30, BUCKET_NS = 10000, BUCKETS = 3000000, MOST = 20000, READ = 1 << 18, BODY = 1 << 16 };
/* Once half of an address's 28,232 ports are taken, connect() is so slow that the server wakes for each client. */
enum { PER_ADDRESS = 12500 };
enum { VISIT = 3, ID = 48 };
static const long SECOND = 1000000000L, CONNECT_LIMIT_S = 120, SILENCE_LIMIT_S = 5;
typedef struct {
  int fd, index, answered, ready, visitor, carried, paging, heard, in_second, finished;
  long next, unread, second;
  char carry[MARK], after[ID];
} Conn;

static Conn conns[MOST], visitors[MOST], publisher, commands;
static char *pages[MOST], *requests[MOST], *frames[MOST], *ready_text, *pub_path, *authorization, watched[MARK], last[MARK];
static int poller, n, opened, channels, source, sub_port, pub_port, waiting, commanded, present;
static long sent, expected, delivered, last_progress;
static struct { long timed, disordered, pings, visits, unserved, slowest, watched, most, finished; } tally;
static unsigned histogram[BUCKETS];

static long now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * SECOND + t.tv_nsec;
}

static void die(const char *why) { printf("{\"error\": \"%s\"}\n", why); exit(1); }

static void watch(Conn *c) { epoll_ctl(poller, EPOLL_CTL_ADD, c->fd, &(struct epoll_event){EPOLLIN, {.ptr = c}}); }

static void dial(Conn *c, int port) {
  int one = 1;
  int spill = port == sub_port && opened >= PER_ADDRESS ? 256 : 0;
  struct sockaddr_in from = {AF_INET, 0, {htonl(0x7f000000 + spill + source)}, {0}};
  struct sockaddr_in to = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
  c->fd = socket(AF_INET, SOCK_STREAM, 0);
  setsockopt(c->fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &one, sizeof one);
  setsockopt(c->fd, IPPROTO_TCP, TCP_NODELAY, &one, sizeof one);
  /* Closing with a reset leaves no port in TIME_WAIT for the next run. */
  setsockopt(c->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
  if (bind(c->fd, (void *)&from, sizeof from) || connect(c->fd, (void *)&to, sizeof to)) die("cannot connect");
  watch(c);
}

static void put(Conn *c, const char *text) {
  if (write(c->fd, text, strlen(text)) != (long)strlen(text)) die("cannot send a request");
}

static void count(Conn *c, long seq, long latency) {
  /* A visitor starts wherever the channel is. */
  tally.disordered += seq != c->next && c->next >= 0;
  c->next = seq + 1;
  if (c->visitor) { c->heard++; return; }
  long bucket = latency < 0 ? 0 : latency / BUCKET_NS < BUCKETS ? latency / BUCKET_NS : BUCKETS - 1;
  if (bucket > tally.slowest) tally.slowest = bucket;
  histogram[bucket]++, tally.timed++, delivered++;
}

static int copy_after(char *to, const char *text, const char *label, const char *ends) {
  const char *from = strcasestr(text, label);
  return from && sprintf(to, "%.*s", (int)strcspn(from + strlen(label), ends) % 100, from + strlen(label));
}

/* The next request echoes /v1's cursor in place of its last parameter's 0, or else the answer's date and tag. */
static void poll_again(Conn *c, const char *answer) {
  char *request = requests[c - conns], *rest = strstr(request, " HTTP/"), text[2048], one[100], other[100];
  char *body = strstr(answer, "\r\n\r\n");
  if (!body || !copy_after(one, answer, "content-length: ", "\r") || (long)strlen(body + 4) != atol(one))
    die("a poll's answer came in pieces");
  if (copy_after(one, body, "\"cursor\":\"", "\""))
    snprintf(text, sizeof text, "%.*s%s%s", (int)(rest - request) - 1, request, one, rest);
  else if (copy_after(one, answer, "last-modified: ", "\r") && copy_after(other, answer, "etag: ", "\r"))
    snprintf(text, sizeof text, "%.*sIf-Modified-Since: %s\r\nIf-None-Match: %s\r\n\r\n", (int)strlen(request) - 2,
             request, one, other);
  else die("a poll's answer has no position");
  put(c, text), c->carried = 0;
}

static void put_frame(Conn *c) {
  char frame[132] = "\x81\x80mask";
  int size = snprintf(frame + 6, 126, frames[c->index], *c->after ? c->after : "0");
  if (size > 125) die("a command is too long");
  frame[1] |= size;
  for (int i = 0; i < size; i++) frame[6 + i] ^= frame[2 + i % 4];
  if (write(c->fd, frame, 6 + size) != 6 + size) die("cannot send a command");
}

static void read_page(Conn *c, const char *text, long got) {
  if (!c->unread) {
    char *body = strstr(text, "\r\n\r\n"), length[100];
    if (strncmp(text, "HTTP/1.1 200", 12) || !body || !copy_after(length, text, "content-length: ", "\r"))
      die("a page was refused");
    c->unread = body + 4 - text + atol(length);
  }
  if ((c->unread -= got) > 0) return;
  close(c->fd), c->paging = 0;
  dial(c, sub_port), put(c, requests[c->index]);
}

static void read_head(Conn *c, const char *text) {
  if (strncmp(text, "HTTP/1.1 101", 12) && strncmp(text, "HTTP/1.1 200", 12)) die("a subscriber was refused");
  if (strstr(requests[c->index], "permessage-deflate") && !strstr(text, "permessage-deflate"))
    die("compression was declined");
  if (frames[c->index]) put_frame(c);
}

static void count_watched(Conn *c, const char *text, const char *end) {
  long size = strlen(watched), second = time(0), counted = c->carried >= size ? c->carried - size + 1 : 0;
  for (const char *p = text + counted; (p = memmem(p, end - p, watched, size)); p++, tally.watched++) {
    c->in_second = second == c->second ? c->in_second + 1 : 1, c->second = second;
    if (c->in_second > tally.most) tally.most = c->in_second;
  }
  if (!c->finished && memmem(text, end - text, last, strlen(last))) c->finished = 1, tally.finished++;
}

static void read_subscriber(Conn *c) {
  static char buffer[READ + MARK + 1];
  memcpy(buffer, c->carry, c->carried);
  long got = read(c->fd, buffer + c->carried, READ), at = now();
  if (got <= 0) die("the server closed a subscriber");
  char *p = buffer, *end = buffer + c->carried + got, *mark;
  *end = 0;
  if (c->paging) return read_page(c, buffer, got);
  if (!c->answered++) read_head(c, buffer);
  if (*watched) count_watched(c, buffer, end);
  /* A page's own cursor is inside gzip, so visitors take it from a subscriber that stays. */
  if (pages[0] && !c->visitor && (mark = memmem(p, end - p, "\"id\":\"", 6)))
    sscanf(mark + 6, "%47[0-9-]", c->after);
  if (!c->ready && memmem(p, end - p, ready_text, strlen(ready_text))) {
    c->ready = 1;
    if (c->visitor) tally.visits++; else opened++;
  }
  while ((mark = memchr(p, '@', end - p)) && end - mark >= MARK) {
    if (mark[1] != '@' || mark[10] != ':' || mark[MARK - 1] != '@') { p = mark + 1; continue; }
    count(c, atol(mark + 2), at - atol(mark + 11));
    p = mark + MARK;
    if (!c->visitor) last_progress = at;
  }
  if (p == buffer && memmem(buffer + c->carried, got, "\"ping\"", 6)) tally.pings++;
  c->carried = end - p < MARK ? end - p : MARK - 1;
  memcpy(c->carry, end - c->carried, c->carried);
  if (!*ready_text) poll_again(c, buffer);
  if (pages[0] && c->heard >= VISIT) close(c->fd), c->fd = 0, present--;
}

static void read_publisher(void) {
  static char text[4096];
  static int have;
  long got = read(publisher.fd, text + have, sizeof text - 1 - have);
  if (got <= 0 && waiting) die("the server closed the publisher");
  if (got > 0) {
    text[have += got] = 0;
    char *blank = strstr(text, "\r\n\r\n"), *length = strcasestr(text, "content-length:");
    if (!blank || (length && text + have - blank - 4 < atol(length + 15))) return;
    if (text[9] != '2') die("a publish was refused");
    last_progress = now();
  }
  if (got <= 0 || strcasestr(text, "connection: close")) close(publisher.fd), publisher.fd = 0;
  waiting = have = 0;
}

static void pump(int timeout_ms) {
  struct epoll_event events[512];
  for (int i = 0, ready = epoll_wait(poller, events, 512, timeout_ms); i < ready; i++) {
    Conn *c = events[i].data.ptr;
    if (c == &commands) commanded = 1;
    else if (c == &publisher) read_publisher();
    else read_subscriber(c);
  }
}

static void connect_all(int in_flight, double rate) {
  long start = now();
  for (int i = 0; opened < n;) {
    if (now() - start > CONNECT_LIMIT_S * SECOND) die("connecting took too long");
    if (i == n || i - opened >= in_flight || (rate && i > rate * (now() - start) / SECOND)) { pump(rate ? 1 : 100); continue; }
    conns[i].index = i, dial(conns + i, sub_port), put(conns + i, requests[i]);
    expected += sent / channels + (i % channels < sent % channels); /* it resumes from the start */
    /* No answer tells that a poll has been taken, so they are paced. */
    if (!*ready_text) conns[i].ready = 1, opened++, usleep(250), pump(0);
    i++;
  }
}

static void note_sent(void) { expected += opened / channels + (sent % channels < opened % channels), sent++; }

static void publish_one(int size) {
  static char text[BODY + 2048];
  if (!publisher.fd) dial(&publisher, pub_port);
  snprintf(text, sizeof text,
           "POST %s%ld HTTP/1.1\r\nHost: 127.0.0.1:%d\r\nAuthorization: %s\r\nContent-Type: application/json\r\n"
           "Content-Length: %d\r\n\r\n{\"text\":\"@@%08ld:%017ld@@%0*d\"}",
           pub_path, sent % channels, pub_port, authorization, size, sent / channels, now(), size - MARK - 11, 0);
  put(&publisher, text), note_sent();
  waiting = 1, last_progress = now();
}

/* Without a page, a visitor stays for a second: until its place in the ring is needed. */
static void visit(long number, int churn) {
  int i = number % n;
  Conn *c = visitors + number % (pages[0] ? MOST : churn);
  if (c->fd) tally.unserved += !c->ready, close(c->fd);
  *c = (Conn){.index = i, .visitor = 1, .next = -1, .paging = !!pages[0]};
  strcpy(c->after, conns[i].after), present += c->paging;
  dial(c, sub_port), put(c, c->paging ? pages[i] : requests[i]);
}

static int stalled(void) { return now() - last_progress > SILENCE_LIMIT_S * SECOND; }

static void publish(long messages, double rate, int size, int churn) {
  if (rate <= 0 || size < 64 || size > BODY || churn < 0 || churn > MOST) die("bad rate, size or churn");
  for (long start = now(), done = 0, visited = 0; done < messages || waiting || present;) {
    double elapsed = (double)(now() - start) / SECOND;
    if (waiting && stalled()) die("a publish got no answer");
    if (present && done > messages + 60 * rate) die("a visitor did not get its messages");
    if (!waiting && elapsed >= done / rate) publish_one(size), done++;
    for (int i = 0; i < 64 && done <= messages && visited < elapsed * churn; i++) visit(visited++, churn);
    pump(1);
  }
}

static double percentile_ms(double q) {
  long seen = 0, i = 0;
  while (i < tally.slowest && (seen += histogram[i]) < q * tally.timed) i++;
  return (i + 1) * (BUCKET_NS / 1e6);
}

static void answer(long start) {
  printf("{\"seconds\": %.6f, \"deliveries\": %ld, \"missing\": %ld, \"disordered\": %ld, \"p50_ms\": %.2f, "
         "\"p99_ms\": %.2f, \"pings\": %ld, \"visits\": %ld, \"unserved\": %ld, \"watched\": %ld, "
         "\"most_in_a_second\": %ld, \"finished\": %ld}\n",
         (double)(now() - start) / SECOND, tally.timed, expected > delivered ? expected - delivered : 0,
         tally.disordered, percentile_ms(.5), percentile_ms(.99), tally.pings, tally.visits, tally.unserved,
         tally.watched, tally.most, tally.finished);
  fflush(stdout);
  memset(histogram, 0, (tally.slowest + 1) * sizeof *histogram), memset(&tally, 0, sizeof tally);
}

static void obey(const char *line) {
  long start = now(), amount;
  int size, churn;
  double rate = 0;
  if (sscanf(line, "connect %ld %lf", &amount, &rate) >= 1) connect_all(amount, rate);
  else if (sscanf(line, "publish %ld %lf %d %d", &amount, &rate, &size, &churn) == 4) publish(amount, rate, size, churn);
  else if (sscanf(line, "expect %ld", &amount) == 1) while (amount-- > 0) note_sent();
  else if (sscanf(line, "idle %ld", &amount) == 1) while (now() - start < amount * 1000000) pump(10);
  else if (sscanf(line, "watch %29s %29s", watched, last) != 2) die("unknown command");
  for (last_progress = now(); delivered < expected && !stalled();) pump(10);
  answer(start);
}

int main(int argc, char **argv) {
  if (argc != 9) die("usage: see the top of fanout.c");
  sub_port = atoi(argv[1]), pub_port = atoi(argv[2]), pub_path = argv[3], authorization = argv[4];
  channels = atoi(argv[5]), source = atoi(argv[6]), ready_text = argv[7];
  FILE *file = fopen(argv[8], "r");
  if (!file || channels < 1 || source < 1 || source > 254) die("bad file, channels or source");
  for (size_t size = 0; getdelim(requests + n, &size, 0, file) > 0; size = 0) {
    if (strchr(requests[n], '\v')) pages[n] = strsep(requests + n, "\v");
    frames[n] = requests[n], strsep(frames + n, "\f");
    if (++n == MOST) die("too many subscribers for one process");
  }
  signal(SIGPIPE, SIG_IGN);
  poller = epoll_create1(0);
  watch(&commands);
  for (char line[256];; obey(line)) {
    for (commanded = 0; !commanded;) pump(-1);
    if (!fgets(line, sizeof line, stdin)) return 0;
  }
}
