//! Taking the terminal, and giving it back on exit, panic, suspend and around other programs.

use std::io::{self, BufWriter, Stdout, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture, EventStream,
};
use crossterm::terminal::{Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, terminal};
use futures::StreamExt;
use futures::stream::{SelectAll, select_all};
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;

static TAKEN: AtomicBool = AtomicBool::new(false);

/// Dropping it restores the terminal and stops reading keys.
pub(super) struct Terminal {
    screen: ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    /// The wrapper polls the stream only once it has woken. An idle poll spins on a lock that its reader holds.
    keys: SelectAll<EventStream>,
}

impl Terminal {
    pub fn take(mouse: bool) -> io::Result<Self> {
        let screen = ratatui::Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout())))?;
        let taken = Self { screen, keys: select_all([EventStream::new()]) };
        TAKEN.store(true, Ordering::SeqCst);
        terminal::enable_raw_mode()?;
        // With bracketed paste, pasted text can never act as keys.
        execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All), EnableBracketedPaste)?;
        if mouse {
            execute!(io::stdout(), EnableMouseCapture)?;
        }
        Ok(taken)
    }

    pub fn draw(&mut self, paint: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.screen.draw(paint).map(drop)
    }

    pub fn area(&self) -> io::Result<ratatui::layout::Rect> {
        self.screen.size().map(Into::into)
    }

    pub async fn input(&mut self) -> io::Result<crossterm::event::Event> {
        let input = self.keys.next().await.unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))?;
        // A window that shrank and grew back between two frames has lost text, though its size is the same.
        if input.is_resize() {
            self.screen.resize(self.area()?)?;
        }
        Ok(input)
    }

    pub fn copy(&self, text: &str) -> io::Result<()> {
        execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // ratatui would print its own complaint if the terminal has hung up.
        self.screen.show_cursor().ok();
        restore();
    }
}

fn restore() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        execute!(io::stdout(), DisableBracketedPaste, LeaveAlternateScreen, cursor::Show).ok();
        execute!(io::stdout(), DisableMouseCapture).ok();
        terminal::disable_raw_mode().ok();
    }
}

/// A panic on any thread ends the program, since the screen could no longer be trusted.
pub(super) fn restore_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        restore();
        // The message could quote a Secret, so only the place is told.
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        writeln!(io::stderr(), "error: kubectl operand hit a bug at {place}").ok();
        std::process::exit(2);
    }));
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Signal {
    Interrupt,
    Terminate,
    #[cfg(unix)]
    Suspend,
}

#[cfg(unix)]
pub(super) struct Signals(Vec<(Signal, tokio::signal::unix::Signal)>);

#[cfg(unix)]
impl Signals {
    pub fn listen() -> io::Result<Self> {
        use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
        use tokio::signal::unix::signal;
        let meanings = [
            (Signal::Interrupt, SIGINT),
            (Signal::Interrupt, SIGQUIT),
            (Signal::Terminate, SIGTERM),
            (Signal::Terminate, SIGHUP),
            (Signal::Suspend, SIGTSTP),
        ];
        meanings
            .into_iter()
            .map(|(meaning, number)| Ok((meaning, signal(number.into())?)))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub async fn next(&mut self) -> Signal {
        std::future::poll_fn(|context| {
            let ready = self
                .0
                .iter_mut()
                .find_map(|(meaning, signal)| signal.poll_recv(context).is_ready().then_some(*meaning));
            ready.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        })
        .await
    }
}

#[cfg(not(unix))]
pub(super) struct Signals;

#[cfg(not(unix))]
impl Signals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self)
    }

    pub async fn next(&mut self) -> Signal {
        tokio::signal::ctrl_c().await.map_or(Signal::Terminate, |()| Signal::Interrupt)
    }
}

/// Stops the process until the shell resumes it.
pub(super) fn stop() {
    #[cfg(unix)]
    signal_hook::low_level::raise(signal_hook::consts::SIGSTOP).ok();
}
